/* docs/check.md describes this format. Fields may be added, and never changed or removed. */
#include "core/report/check/check.h"

#include "core/report/report.h"

static json_t *thousandths(uint32_t number)
{
    return number ? json_real(number / 1e3) : json_null();
}

static json_t *suspects_json(struct arena *arena, const struct verdict *verdict, bool is_used)
{
    static const char *const directions[] = {NULL, "send", "receive", "both"};
    json_t *list = json_array();

    for (size_t i = 0; i < verdict->suspect_count; i++) {
        const struct suspect *suspect = &verdict->suspects[i];
        const struct measurement *shown = suspect->fault_count ? &fault_example(suspect->faults[0])->best : NULL;
        const struct strings details = suspect_details(arena, verdict->step, suspect);
        struct strings networks = {0};

        for (size_t j = 0; j < suspect->fault_count; j++)
            strings_add(arena, &networks, suspect->faults[j]->network->name);
        if (suspect->is_used == is_used)
            json_array_append_new(
                list,
                json_pack("{so ss so ss? so sb so so}", "nodes", json_texts(suspect->nodes.items, suspect->nodes.count),
                          "kind", suspect_kind_name(suspect->kind), "networks",
                          json_texts(networks.items, networks.count), "direction", directions[suspect->direction],
                          "mbps", thousandths(shown && shown->result == MEASUREMENT_TAKEN ? shown->kbps : 0),
                          "confirmed", suspect->confirmed, "message", json_text(suspect_summary(arena, suspect)),
                          "details", json_texts(details.items, details.count)));
    }
    return list;
}

static json_t *network_json(const struct check *check, const struct tested_network *network)
{
    static const char *const results[] = {"not tested", "passed", "slow", "failed"};
    const struct node *nodes = check->step->nodes;
    json_t *links = json_array();

    for (const struct link *link = network->links; link < network->links + network->link_count; link++) {
        const struct measurement measurement =
            link->best.result == MEASUREMENT_TAKEN ? link->best : (struct measurement){0};

        if (link->from != link->to)
            json_array_append_new(
                links,
                json_pack("{so so ss so so sb}", "from", json_text(nodes[link->from].inventory.name), "to",
                          json_text(nodes[link->to].inventory.name), "result",
                          results[judge_link(check, network, link)], "mbps", thousandths(measurement.kbps),
                          "round_trip_us", thousandths(measurement.round_trip_ns), "cpu_bound", measurement.cpu_bound));
    }
    return json_pack("{so ss ss? sb so so so}", "name", json_text(network->name), "kind",
                     network->rail ? "rdma" : "tcp", "subnet", network->ip ? network->ip->subnet : NULL, "used",
                     network->is_used, "typical_mbps", thousandths(network->typical.kbps), "typical_round_trip_us",
                     thousandths(network->typical.round_trip_ns), "links", links);
}

json_t *check_json(struct arena *arena, const struct verdict *verdict)
{
    const struct check *check = verdict->check;
    const struct step *step = verdict->step;
    const char **names = ARENA_NEW(arena, const char *, step->node_count);
    json_t *networks = json_array();

    for (size_t i = 0; i < step->node_count; i++)
        names[i] = step->nodes[i].inventory.name;
    for (size_t i = 0; i < check->network_count; i++)
        json_array_append_new(networks, network_json(check, &check->networks[i]));
    return json_pack("{ss si ss so so so so so sf ss sb so so so so}", "format", "comm-tune check", "version", 1,
                     "verdict", conclusion_name(verdict->conclusion), "summary",
                     json_text(check_summary(arena, verdict)), "exclude", json_text(verdict->exclude), "suspects",
                     suspects_json(arena, verdict, true), "asides", suspects_json(arena, verdict, false), "findings",
                     findings_json(verdict->plan), "seconds", verdict->seconds, "coverage",
                     check_coverage(arena, verdict), "sampled",
                     check->network_count ? check->rounds < rounds_for_all_pairs(step->node_count)
                                          : step->node_count > ALL_PAIRS_NODES,
                     "nodes", json_texts(names, step->node_count), "networks", networks, "placement",
                     verdict->placement ? json_deep_copy(verdict->placement) : json_null(), "node",
                     verdict->node ? json_text(verdict->node) : json_null());
}
