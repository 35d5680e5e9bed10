/* docs/reference.md describes this format. Fields may be added, and never changed or removed. */
#include "core/report/report.h"

static json_t *line_or_null(const char *line)
{
    return json_text(*line ? line : NULL);
}

static void add_devices(json_t *devices, const char *node, const char *list)
{
    char name[MAX_NET_LENGTH];

    while (list && list_next(&list, ",", name, sizeof name))
        json_array_append_new(devices, json_pack("{so so}", "node", json_text(node), "name", json_text(name)));
}

static void add_fact(json_t *finding, const struct fact *fact)
{
    add_devices(json_object_get(finding, "devices"), fact->node, fact->device);
    add_devices(json_object_get(finding, "devices"), fact->peer, fact->peer_device);
    if (fact_unit(fact))
        json_array_append_new(json_object_get(finding, "measurements"),
                              json_pack("{so so so ss sf so}", "node", json_text(fact->node), "peer",
                                        json_text(fact->peer), "device", json_text(fact->device), "unit",
                                        fact_unit(fact), "measured", fact->measured, "expected",
                                        fact->expected > 0 ? json_real(fact->expected) : json_null()));
    if (fact->error.call)
        json_array_append_new(json_object_get(finding, "errors"),
                              json_pack("{so so so so sI so}", "node", json_text(fact->node), "peer",
                                        json_text(fact->peer), "device", json_text(fact->device), "call",
                                        json_text(fact->error.call), "code", (json_int_t)fact->error.code, "text",
                                        json_text(fact->error.text)));
}

static json_t *pairs_json(const struct finding *finding)
{
    json_t *list = json_array();

    for (size_t i = 0; i < finding->pair_count; i++)
        json_array_append_new(
            list, json_pack("[oo]", json_text(finding->pairs[i].first), json_text(finding->pairs[i].second)));
    return list;
}

json_t *findings_json(const struct plan *plan)
{
    json_t *list = json_array();

    for (size_t i = 0; i < plan->finding_count; i++) {
        const struct finding *finding = plan->findings[i];
        json_t *object =
            json_pack("{ss ss so so s[] so so s[] s[] s[]}", "name", finding_name(finding->kind), "severity",
                      severity_name(finding->severity), "nodes", json_texts(finding->nodes.items, finding->nodes.count),
                      "message", json_text(finding_summary(finding).text), "details", "cause",
                      line_or_null(finding_cause(finding).text), "advice", line_or_null(finding_advice(finding).text),
                      "devices", "measurements", "errors");

        json_object_set_new(object, "pairs", pairs_json(finding));
        add_fact(object, &finding->summary);
        for (size_t j = 0; j < finding->detail_count; j++) {
            json_array_append_new(json_object_get(object, "details"), json_text(finding_detail(finding, j).text));
            add_fact(object, &finding->details[j]);
        }
        json_array_append_new(list, object);
    }
    return list;
}

static json_t *known(uint32_t number)
{
    return number ? json_integer(number) : json_null();
}

static json_t *networks_json(const struct plan *plan)
{
    json_t *list = json_array();

    for (const struct network *network = plan->networks; network < plan->networks + plan->network_count; network++)
        json_array_append_new(list, json_pack("{so ss ss sb so so ss}", "name", json_text(network->name), "subnet",
                                              network->subnet, "result", network->passed ? "passed" : "failed",
                                              "chosen", network->chosen, "declared_mbps", known(network->speed),
                                              "timed_mbps", known(network->rate), "reason", network->remark));
    return list;
}

static json_t *rdma_json(const struct plan *plan)
{
    static const char *const results[] = {"absent", "not tested", "passed", "failed"};
    json_t *rails = json_array();

    for (const struct rail *rail = plan->rails; rail < plan->rails + plan->rail_count; rail++)
        json_array_append_new(rails, json_pack("{so ss ss sb so}", "name", json_text(rail->name), "link_layer",
                                               rail->link_layer == LINK_INFINIBAND ? "InfiniBand" : "Ethernet",
                                               "result", results[rail->passed ? CHECK_PASSED : CHECK_NOT_TESTED],
                                               "chosen", rail->chosen, "declared_mbps", known(rail->rate)));
    return json_pack("{ss so ss}", "result", results[plan->rdma], "rails", rails, "libfabric",
                     results[plan->libfabric]);
}

static json_t *nodes_json(const struct step *step, const struct plan *plan)
{
    json_t *list = json_array();

    for (size_t node = 0; plan->variables && node < step->node_count; node++) {
        const struct node_variables *variables = &plan->variables[node];
        json_t *values = json_object();

        for (size_t i = 0; i < variables->count; i++)
            json_object_set_new(values, variables->items[i].name, json_text(variables->items[i].value));
        json_array_append_new(list, json_pack("{so sI so}", "name", json_text(step->nodes[node].inventory.name),
                                              "tasks", (json_int_t)step->nodes[node].tasks, "variables", values));
    }
    return list;
}

json_t *report_json(const struct step *step, const struct plan *plan)
{
    return json_pack("{ss si sI sI ss ss so so so so}", "format", "comm-tune report", "version", 1, "job",
                     (json_int_t)step->job_id, "step", (json_int_t)step->step_id, "mode", mode_name(step->options.mode),
                     "verdict", verdict_name(plan->outcome), "findings", findings_json(plan), "networks",
                     networks_json(plan), "rdma", rdma_json(plan), "nodes", nodes_json(step, plan));
}
