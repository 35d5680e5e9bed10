/* The options and the policy that a plan depends on. Modes, findings and severities go by their public names. */
#include "core/capture/capture.h"

#include "core/runtime/record.h"
#include "core/util/string.h"

static const struct field option_fields[] = {
    FIELDS(struct options, verbose, torch, jax, hccl, bind_none, own_gpus, own_nics),
    FIELDS(struct options, job_scope, site_enabled, verbosity),
    END_OF_FIELDS,
};

static json_t *nets_to_json(const struct net_list *nets)
{
    json_t *list = json_array();

    for (size_t i = 0; i < nets->count; i++)
        json_array_append_new(list, json_text(nets->items[i]));
    return list;
}

json_t *options_to_json(const struct options *options)
{
    json_t *ignored = json_array(), *severities = json_object();

    for (enum finding_kind kind = 0; kind < FINDING_KINDS; kind++) {
        if (options->ignored[kind])
            json_array_append_new(ignored, json_string(finding_name(kind)));
        if (options->severities[kind].is_set)
            json_object_set_new(severities, finding_name(kind),
                                json_string(severity_name(options->severities[kind].to)));
    }
    json_t *json = json_pack("{ss so so so so so}", "mode", mode_name(options->mode), "ignore", ignored, "severities",
                             severities, "net", nets_to_json(&options->nets), "prefer",
                             nets_to_json(&options->preferred), "never", nets_to_json(&options->forbidden));

    json_object_update_new(json, record_to_json(option_fields, options));
    return json;
}

static bool nets_from_json(const json_t *json, const char *key, struct net_list *nets, struct error *error)
{
    const json_t *list = json_object_get(json, key);

    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *name = json_string_value(json_array_get(list, i));

        if (!net_list_add(nets, name ? name : "", MAX_NET_LENGTH - 1, error))
            return FAIL(error, "\"%s\" %s", key, error->text);
    }
    return true;
}

/* A finding that this release does not know cannot occur in its plan, so it is skipped. */
static void findings_from_json(const json_t *json, struct options *options)
{
    const json_t *ignored = json_object_get(json, "ignore"), *severities = json_object_get(json, "severities");
    enum finding_kind kind = 0;

    for (size_t i = 0; i < json_array_size(ignored); i++)
        if (finding_from_name(json_string_value(json_array_get(ignored, i)), &kind))
            options->ignored[kind] = true;
    for (kind = 0; kind < FINDING_KINDS; kind++)
        for (enum severity severity = 0; severity <= SEVERITY_ERROR; severity++)
            if (streq(json_string_value(json_object_get(severities, finding_name(kind))), severity_name(severity))) {
                options->severities[kind].is_set = true;
                options->severities[kind].to = severity;
            }
}

bool options_from_json(struct arena *arena, const json_t *json, struct options *options, struct error *error)
{
    for (enum mode mode = MODE_OBSERVE; mode <= MODE_STRICT; mode++)
        if (streq(json_string_value(json_object_get(json, "mode")), mode_name(mode)))
            options->mode = mode;
    findings_from_json(json, options);
    return (options->mode != MODE_OFF || FAIL(error, "\"mode\" is missing or unknown")) &&
           record_from_json(arena, option_fields, json, options, error) &&
           nets_from_json(json, "net", &options->nets, error) &&
           nets_from_json(json, "prefer", &options->preferred, error) &&
           nets_from_json(json, "never", &options->forbidden, error);
}
