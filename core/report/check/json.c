/* docs/check.md describes this format. Fields may be added, and never changed or removed. */
#include "core/report/check/check.h"

#include "core/report/report.h"

static json_t *thousandths(uint32_t number)
{
    return number ? json_real(number / 1e3) : json_null();
}

static json_t *culprits_json(const struct verdict *verdict, bool mattering)
{
    json_t *list = json_array();

    for (size_t i = 0; i < verdict->culprit_count; i++) {
        const struct culprit *culprit = &verdict->culprits[i];

        if (culprit->matters == mattering)
            json_array_append_new(list, json_pack("{so ss so ss? so sb so so}", "nodes",
                                                  json_texts(culprit->nodes.names, culprit->nodes.count), "kind",
                                                  culprit->kind, "networks",
                                                  json_texts(culprit->lanes.names, culprit->lanes.count), "direction",
                                                  culprit->direction, "mbps", thousandths(culprit->kbps), "confirmed",
                                                  culprit->confirmed, "message", json_text(culprit->headline),
                                                  "details", json_texts(culprit->details, culprit->detail_count)));
    }
    return list;
}

static json_t *lane_json(const struct examination *examination, const struct lane *lane)
{
    static const char *const results[] = {"not tested", "passed", "slow", "failed"};
    const struct node *nodes = examination->step->nodes;
    json_t *links = json_array();

    for (const struct link *link = lane->links; link < lane->links + lane->link_count; link++) {
        const struct reading reading = link->best.result == READING_TAKEN ? link->best : (struct reading){0};

        if (link->from != link->to)
            json_array_append_new(
                links, json_pack("{so so ss so so sb}", "from", json_text(nodes[link->from].survey.name), "to",
                                 json_text(nodes[link->to].survey.name), "result",
                                 results[judge_link(examination, lane, link)], "mbps", thousandths(reading.kbps),
                                 "round_trip_us", thousandths(reading.round_trip_ns), "cpu_bound", reading.cpu_bound));
    }
    return json_pack("{so ss ss? sb so so so}", "name", json_text(lane->name), "kind", lane->rail ? "rdma" : "tcp",
                     "subnet", lane->network ? lane->network->subnet : NULL, "used", lane->matters, "typical_mbps",
                     thousandths(lane->typical.kbps), "typical_round_trip_us", thousandths(lane->typical.round_trip_ns),
                     "links", links);
}

json_t *check_json(struct arena *arena, const struct verdict *verdict)
{
    const struct examination *examination = verdict->examination;
    const struct step *step = verdict->step;
    const char **names = ARENA_NEW(arena, const char *, step->node_count);
    json_t *lanes = json_array();

    for (size_t i = 0; i < step->node_count; i++)
        names[i] = step->nodes[i].survey.name;
    for (size_t i = 0; i < examination->lane_count; i++)
        json_array_append_new(lanes, lane_json(examination, &examination->lanes[i]));
    return json_pack("{ss si ss so so so so so sf ss sb so so so}", "format", "comm-tune check", "version", 1,
                     "verdict", conclusion_name(verdict->conclusion), "summary", json_text(verdict->summary), "exclude",
                     json_text(verdict->exclude), "suspects", culprits_json(verdict, true), "asides",
                     culprits_json(verdict, false), "findings", findings_json(verdict->plan), "seconds",
                     verdict->seconds, "coverage", verdict->coverage, "sampled",
                     examination->lane_count ? examination->rounds < rounds_for_all_pairs(step->node_count)
                                             : step->node_count > ALL_PAIRS_NODES,
                     "nodes", json_texts(names, step->node_count), "networks", lanes, "placement",
                     verdict->placement ? json_deep_copy(verdict->placement) : json_null());
}
