/* docs/stats.md describes this format. Fields may be added, and never changed or removed. */
#include "launcher/stats/stats.h"

static json_t *counts_json(const struct counts *counts)
{
    return json_pack("{sI sI sI sI sI}", "launches", (json_int_t)counts->launches, "repairs",
                     (json_int_t)counts->repairs, "would_repair", (json_int_t)counts->would_repair, "stops",
                     (json_int_t)counts->stops, "watch_reports", (json_int_t)counts->run_time);
}

static json_t *merged(json_t *object, json_t *more)
{
    json_object_update_new(object, more);
    return object;
}

static json_t *findings_json(const struct stats *stats)
{
    json_t *list = json_array();

    for (enum finding_kind kind = 0; kind <= UNKNOWN_FINDING; kind++)
        if (stats->findings[kind].launches + stats->findings[kind].run_time > 0)
            json_array_append_new(
                list, merged(json_pack("{ss}", "name", stats_finding_name(kind)), counts_json(&stats->findings[kind])));
    return list;
}

static json_t *changes_json(const struct table *table, bool has_values)
{
    json_t *list = json_array();

    for (size_t i = 0; i < table->count; i++) {
        const struct change *change = table->records[i];

        json_array_append_new(list, json_pack("{ss sI so* so*}", "name", change->name, "launches",
                                              (json_int_t)change->launches, "value",
                                              has_values ? json_text(change->value) : NULL, "reason",
                                              has_values ? json_text(change->reason) : NULL));
    }
    return list;
}

static json_t *failures_json(json_t *nodes, const struct failures *failures)
{
    json_t *users = json_array();

    for (size_t i = 0; i < failures->user_count; i++)
        json_array_append_new(users, json_integer(failures->users[i]));
    return json_pack("{so ss sI so sb sI sI so}", "nodes", nodes, "finding", stats_finding_name(failures->finding),
                     "failed_launches", (json_int_t)failures->launches, "uids", users, "more_uids",
                     failures->has_more_users, "last_job", (json_int_t)failures->last_job, "last_step",
                     (json_int_t)failures->last_step, "last_time",
                     failures->last_time ? json_integer(failures->last_time) : json_null());
}

static json_t *suspects_json(struct stats *stats)
{
    json_t *list = json_array();

    for (size_t i = 0; i < stats->suspect_count; i++) {
        const struct failed_node *node = stats->suspects[i];
        const struct strings partners = partner_names(&stats->arena, node);

        json_array_append_new(
            list, merged(failures_json(json_texts(&node->name, 1), &node->failures),
                         json_pack("{s[] so sb sI sI so}", "ranks", "ports", json_texts(node->ports, node->port_count),
                                   "confirmed", node->is_confirmed, "blamed_launches", (json_int_t)node->blamed,
                                   "passed_launches", (json_int_t)node->passed, "partners",
                                   json_texts(partners.items, partners.count))));
    }
    return list;
}

static json_t *pairs_json(const struct stats *stats)
{
    json_t *list = json_array();

    for (size_t i = 0; i < stats->unexplained_count; i++) {
        const struct failed_pair *pair = stats->unexplained[i];

        json_array_append_new(
            list, failures_json(json_pack("[ss]", pair->nodes[0]->name, pair->nodes[1]->name), &pair->failures));
    }
    return list;
}

json_t *stats_json(struct stats *stats)
{
    json_t *cost = stats->cost_count == 0 ? json_null()
                                          : json_pack("{sI sI}", "median", (json_int_t)cost_percentile(stats, 50),
                                                      "p99", (json_int_t)cost_percentile(stats, 99));
    json_t *head = merged(json_pack("{ss si}", "format", "comm-tune stats", "version", 1), counts_json(&stats->total));

    return merged(head,
                  json_pack("{sI sb so so s{so so} so so s{sI sI sI sI} sb}", "observed", (json_int_t)stats->observed,
                            "all_launches_logged", stats->partly_logged == 0, "cost_ms", cost, "findings",
                            findings_json(stats), "would_change", "variables", changes_json(&stats->variables, true),
                            "extras", changes_json(&stats->extras, false), "suspects", suspects_json(stats), "pairs",
                            pairs_json(stats), "lines", "read", (json_int_t)stats->lines, "used",
                            (json_int_t)stats->own_lines, "damaged", (json_int_t)stats->damaged_lines, "undated",
                            (json_int_t)stats->undated_lines, "limit_reached", stats_reached_limit(stats)));
}
