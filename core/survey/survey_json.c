#include "core/survey/survey_json.h"

#include "core/base/record.h"

static const struct field interface_fields[] = {
    TEXT_FIELD(struct interface, name),
    NUMBER_FIELD(struct interface, mtu),
    NUMBER_FIELD(struct interface, speed),
    FLAG_FIELD(struct interface, up),
    FLAG_FIELD(struct interface, carrier),
    FLAG_FIELD(struct interface, loopback),
    FLAG_FIELD(struct interface, has_alias),
    FLAG_FIELD(struct interface, bridge),
    END_OF_FIELDS,
};

static const struct field endpoint_fields[] = {
    ADDRESS_FIELD(struct endpoint, address),
    NUMBER_FIELD(struct endpoint, interface),
    FLAG_FIELD(struct endpoint, shadowed),
    END_OF_FIELDS,
};

static const struct field setting_fields[] = {
    TEXT_FIELD(struct setting, name),          TEXT_FIELD(struct setting, value),
    OPTIONAL_TEXT_FIELD(struct setting, file), FLAG_FIELD(struct setting, locked),
    FLAG_FIELD(struct setting, of_profile),    END_OF_FIELDS,
};

static const struct field gid_fields[] = {
    NUMBER_FIELD(struct gid, index),
    ADDRESS_FIELD(struct gid, address),
    FLAG_FIELD(struct gid, routable),
    TEXT_FIELD(struct gid, netdev),
    END_OF_FIELDS,
};

static const struct field rdma_port_fields[] = {
    TEXT_FIELD(struct rdma_port, device),
    NUMBER_FIELD(struct rdma_port, number),
    TEXT_FIELD(struct rdma_port, state),
    NUMBER_FIELD(struct rdma_port, link_layer),
    NUMBER_FIELD(struct rdma_port, rate),
    NUMBER_FIELD(struct rdma_port, mtu),
    NUMBER_FIELD(struct rdma_port, pcie_width),
    NUMBER_FIELD(struct rdma_port, pcie_max_width),
    LIST_FIELD(struct rdma_port, gids, gid_count, gid_fields, MAX_GIDS),
    END_OF_FIELDS,
};

static const struct field rdma_fields[] = {
    LIST_FIELD(struct rdma_survey, ports, port_count, rdma_port_fields, MAX_RDMA_PORTS),
    OPTIONAL_TEXT_FIELD(struct rdma_survey, untested),
    FLAG_FIELD(struct rdma_survey, lacks_verbs),
    END_OF_FIELDS,
};

static const struct field hccl_fields[] = {
    FLAG_FIELD(struct hccl_survey, active),
    NUMBER_FIELD(struct hccl_survey, taken_port),
    NUMBER_FIELD(struct hccl_survey, taken_blocks),
    END_OF_FIELDS,
};

const struct field survey_fields[] = {
    TEXT_FIELD(struct survey, name),
    TEXT_FIELD(struct survey, hostname),
    TEXT_FIELD(struct survey, host_id),
    LIST_FIELD(struct survey, interfaces, interface_count, interface_fields, MAX_INTERFACES),
    LIST_FIELD(struct survey, endpoints, endpoint_count, endpoint_fields, MAX_ENDPOINTS),
    LIST_FIELD(struct survey, settings, setting_count, setting_fields, MAX_SURVEYED_SETTINGS),
    RECORD_FIELD(struct survey, rdma, rdma_fields),
    RECORD_FIELD(struct survey, hccl, hccl_fields),
    OPTIONAL_TEXT_FIELD(struct survey, nccl_version),
    OPTIONAL_TEXT_FIELD(struct survey, nccl_plugin),
    FLAG_FIELD(struct survey, has_slingshot),
    FLAG_FIELD(struct survey, has_ascend),
    ADDRESS_FIELD(struct survey, own_name),
    ADDRESS_FIELD(struct survey, master_name),
    OPTIONAL_TEXT_FIELD(struct survey, missing_program),
    NUMBER_FIELD(struct survey, probe_port),
    NUMBER_FIELD(struct survey, master_port),
    FLAG_FIELD(struct survey, master_port_taken),
    END_OF_FIELDS,
};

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
