#include "core/survey/survey_json.h"

#include "core/base/record.h"

static const struct field interface_fields[] = {
    TEXT_FIELD(struct interface, name),
    NUMBER_FIELD(struct interface, mtu),
    NUMBER_FIELD(struct interface, speed),
    FLAG_FIELD(struct interface, up),
    FLAG_FIELD(struct interface, carrier),
    FLAG_FIELD(struct interface, loopback),
    END_OF_FIELDS,
};

static const struct field endpoint_fields[] = {
    ADDRESS_FIELD(struct endpoint, address),
    NUMBER_FIELD(struct endpoint, interface),
    FLAG_FIELD(struct endpoint, shadowed),
    END_OF_FIELDS,
};

static const struct field setting_fields[] = {
    TEXT_FIELD(struct setting, name),
    TEXT_FIELD(struct setting, value),
    OPTIONAL_TEXT_FIELD(struct setting, file),
    FLAG_FIELD(struct setting, locked),
    END_OF_FIELDS,
};

static const struct field rdma_port_fields[] = {
    TEXT_FIELD(struct rdma_port, device),
    NUMBER_FIELD(struct rdma_port, number),
    END_OF_FIELDS,
};

static const struct field survey_fields[] = {
    TEXT_FIELD(struct survey, name),
    TEXT_FIELD(struct survey, hostname),
    TEXT_FIELD(struct survey, host_id),
    LIST_FIELD(struct survey, interfaces, interface_count, interface_fields, MAX_INTERFACES),
    LIST_FIELD(struct survey, endpoints, endpoint_count, endpoint_fields, MAX_ENDPOINTS),
    LIST_FIELD(struct survey, settings, setting_count, setting_fields, MAX_SETTINGS),
    LIST_FIELD(struct survey, rdma_ports, rdma_port_count, rdma_port_fields, MAX_INTERFACES),
    ADDRESS_FIELD(struct survey, own_name),
    ADDRESS_FIELD(struct survey, master_name),
    OPTIONAL_TEXT_FIELD(struct survey, missing_program),
    NUMBER_FIELD(struct survey, probe_port),
    NUMBER_FIELD(struct survey, master_port),
    FLAG_FIELD(struct survey, master_port_taken),
    END_OF_FIELDS,
};

json_t *survey_to_json(const struct survey *survey)
{
    return record_to_json(survey_fields, survey);
}

bool survey_from_json(struct arena *arena, const json_t *json, struct survey *survey, struct error *error)
{
    if (!record_from_json(arena, survey_fields, json, survey, error))
        return false;
    for (size_t i = 0; i < survey->endpoint_count; i++)
        if (survey->endpoints[i].interface >= survey->interface_count ||
            survey->endpoints[i].address.family == AF_UNSPEC)
            return FAIL(error, "endpoint %zu lacks its address or its interface", i);
    return true;
}
