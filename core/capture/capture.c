/* Fields may be added. Any other change needs a new version, and the older ones must still be read. */
#include "core/capture/capture.h"

#include "core/report/finding/log.h"
#include "core/rpc/inventory_record.h"
#include "core/util/hostlist.h"
#include "core/util/string.h"

#define CAPTURE_FORMAT "comm-tune capture"
enum { CAPTURE_VERSION = 1 };

_Static_assert(LINK_ETHERNET == 2 && FILES_IN_PART == 2 && PRESENT == 2 && PATH_MASTER == 2 && RESULT_PASSED == 7 &&
                   LOSSY_END_RECEIVER == 2 && RDMA_CORRUPT == 5 && SERVER_AT_ADDRESS == 2 && OUTSIDE_PORT_OPEN == 3 &&
                   USE_CERTAIN == 2 && VERBOSITY_NONE == 2,
               "Captures hold these enums as numbers, so a new value must come last.");

static const struct field binding_option_fields[] = {FIELDS(struct binding_options, binds_cpus, gpus_per_task,
                                                            shares_gpus, in_container, names_mpi, by_mpirun,
                                                            starts_daemons, lost_cpus_per_task),
                                                     END_OF_FIELDS};

static const struct field job_fields[] = {
    LIST_FIELD(struct job_nodes, nodes, count, node_fields, MAX_NODES),
    FIELDS(struct job_nodes, probed_ms),
    OPTIONAL_TEXTS(struct job_nodes, failure),
    END_OF_FIELDS,
};

static const struct field step_fields[] = {
    FIELDS(struct step, job_id, step_id, by_launcher, is_check, timeout_ms, probed_ms),
    RECORD_FIELD(struct step, binding_options, binding_option_fields),
    LIST_FIELD(struct step, nodes, node_count, node_fields, MAX_NODES),
    RECORD_FIELD(struct step, job, job_fields),
    END_OF_FIELDS,
};

/* Its variables are among each node's settings. */
static json_t *profile_to_json(const struct profile *profile)
{
    json_t *json = json_pack("{so}", "names", json_text(profile->names));

    for (enum trait trait = 0; trait < TRAITS; trait++)
        if (*profile->measured_on[trait])
            json_object_set_new(json, trait_name(trait), json_text(profile->measured_on[trait]));
    return json;
}

static void profile_from_json(struct arena *arena, const json_t *json, struct profile *profile)
{
    string_copy(profile->names, sizeof profile->names, json_get_text(arena, json, "names", ""));
    for (enum trait trait = 0; trait < TRAITS; trait++)
        string_copy(profile->measured_on[trait], MAX_TRAIT_LENGTH, json_get_text(arena, json, trait_name(trait), ""));
}

static json_t *variables_json(const struct node_variables *variables, const struct inventory *inventory)
{
    json_t *json = json_object();

    for (size_t i = 0; i < variables->count; i++)
        json_object_set_new(json, variables->items[i].name, json_text(variables->items[i].value));
    for (size_t i = 0; i < inventory->setting_count; i++)
        if (may_be_secret(inventory->settings[i].name))
            json_object_del(json, inventory->settings[i].name);
    return json;
}

json_t *decision_json(const struct step *step, const struct plan *plan)
{
    json_t *findings = json_array(), *variables = json_array();

    for (size_t i = 0; i < plan->finding_count; i++) {
        const struct finding *finding = plan->findings[i];

        json_array_append_new(findings, json_pack("{ss ss so}", "name", finding_name(finding->kind), "severity",
                                                  severity_name(finding->severity), "nodes",
                                                  json_texts(finding->nodes.items, finding->nodes.count)));
    }
    for (size_t node = 0; node < step->node_count; node++)
        json_array_append_new(variables, variables_json(&plan->variables[node], &step->nodes[node].inventory));
    return json_pack("{ss so so}", "verdict", verdict_name(plan->outcome), "findings", findings, "variables",
                     variables);
}

json_t *capture_to_json(const struct step *step, const struct plan *plan, json_t *snapshot)
{
    struct arena scratch = {0};
    const struct step shown = without_secrets(&scratch, step);
    json_t *json = json_pack("{ss si ss so so so so sO*}", "format", CAPTURE_FORMAT, "version", CAPTURE_VERSION,
                             "release", COMM_TUNE_VERSION, "options", options_to_json(&step->options), "profile",
                             profile_to_json(&step->profile), "step", record_to_json(step_fields, &shown), "decision",
                             decision_json(step, plan), "snapshot", snapshot);

    arena_free(&scratch);
    return json;
}

static bool are_valid(const struct node *nodes, size_t count, struct error *error)
{
    for (size_t i = 0; i < count; i++)
        if (!*nodes[i].inventory.name)
            return FAIL(error, "node %zu lacks its name", i + 1);
        else if (!inventory_is_valid(&nodes[i].inventory, error))
            return FAIL(error, "node %zu: %s", i + 1, error->text);
    return true;
}

static bool step_from_json(struct arena *arena, const json_t *json, struct step *step, struct error *error)
{
    profile_from_json(arena, json_object_get(json, "profile"), &step->profile);
    if (!options_from_json(arena, json_object_get(json, "options"), &step->options, error) ||
        !record_from_json(arena, step_fields, json_object_get(json, "step"), step, error))
        return false;
    for (size_t i = 0; i < step->node_count; i++)
        if (step->nodes[i].tasks == 0)
            return FAIL(error, "node %zu lacks its tasks", i + 1);
    return (step->node_count > 0 || FAIL(error, "it has no nodes")) &&
           are_valid(step->nodes, step->node_count, error) && are_valid(step->job.nodes, step->job.count, error);
}

static bool from_json(struct arena *arena, const json_t *json, struct capture *capture, struct error *error)
{
    const uint64_t version = json_get_number(json, "version", UINT64_MAX);

    *capture = (struct capture){.release = json_get_text(arena, json, "release", "unknown")};
    if (!streq(json_string_value(json_object_get(json, "format")), CAPTURE_FORMAT))
        return FAIL(error, "it is JSON, but not a comm-tune capture");
    if (version > CAPTURE_VERSION)
        return FAIL(error, "it has format version %ju, from a newer release (%.40s); this release reads version %d",
                    (uintmax_t)version, capture->release, CAPTURE_VERSION);
    if (version == 0)
        return FAIL(error, "it is damaged: \"version\" is missing or not a positive integer");
    if (!step_from_json(arena, json, &capture->step, error))
        return FAIL(error, "it is damaged: %s", error->text);
    capture->decision = json_incref(json_object_get(json, "decision"));
    return true;
}

bool capture_parse(struct arena *arena, const char *text, size_t size, struct capture *capture, struct error *error)
{
    const size_t skipped = starts_with(text, "\xef\xbb\xbf") ? 3 : 0;
    json_error_t cause;

    if (size == 0)
        return FAIL(error, "it is empty");
    if (starts_with(text, "\x1f\x8b"))
        return FAIL(error, "it is compressed; run gunzip on it first");
    if (starts_with(text, "\xff\xfe") || starts_with(text, "\xfe\xff"))
        return FAIL(error, "it is UTF-16; save it as UTF-8");
    json_t *json = json_loadb(text + skipped, size - skipped, JSON_REJECT_DUPLICATES, &cause);

    if (!json)
        return FAIL(error, "it is %s: line %d, column %d: %s",
                    json_error_code(&cause) == json_error_premature_end_of_input ? "truncated"
                                                                                 : "damaged, or not a capture",
                    cause.line, cause.column, cause.text);
    const bool is_read = from_json(arena, json, capture, error);

    json_decref(json);
    return is_read;
}
