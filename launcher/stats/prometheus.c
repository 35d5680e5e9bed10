/* The text format of node_exporter's textfile collector. Every label is a plain name, so none needs escaping. */
#include "launcher/stats/stats.h"

#include <inttypes.h>

static void add_heading(struct text *out, const char *name, const char *type, const char *help)
{
    text_add(out, "# HELP comm_tune_%s %s\n# TYPE comm_tune_%s %s\n", name, help, name, type);
}

static void add_single(struct text *out, const char *name, const char *type, const char *help, uint64_t value)
{
    add_heading(out, name, type, help);
    text_add(out, "comm_tune_%s %" PRIu64 "\n", name, value);
}

static void add_counts(struct text *out, const struct stats *stats)
{
    static const struct {
        const char *name, *help;
        size_t offset;
    } counters[] = {
        {"launches_total", "Launches", offsetof(struct counts, launches)},
        {"repairs_total", "Repaired launches", offsetof(struct counts, repairs)},
        {"would_repair_total", "Launches under observe that repair would change",
         offsetof(struct counts, would_repair)},
        {"stops_total", "Stopped launches", offsetof(struct counts, stops)},
        {"watch_reports_total", "Faults of running steps", offsetof(struct counts, run_time)},
    };

    for (size_t i = 0; i < COUNT_OF(counters); i++) {
        const char *name = arena_format(out->arena, "finding_%s", counters[i].name);

        add_single(out, counters[i].name, "counter", arena_format(out->arena, "%s.", counters[i].help),
                   *(const uint64_t *)((const char *)&stats->total + counters[i].offset));
        add_heading(out, name, "counter", arena_format(out->arena, "%s, by finding.", counters[i].help));
        for (enum finding_kind kind = 0; kind <= UNKNOWN_FINDING; kind++) {
            const uint64_t value = *(const uint64_t *)((const char *)&stats->findings[kind] + counters[i].offset);

            if (value > 0)
                text_add(out, "comm_tune_%s{finding=\"%s\"} %" PRIu64 "\n", name, stats_finding_name(kind), value);
        }
    }
}

static void add_cost(struct text *out, const struct stats *stats)
{
    static const uint32_t percents[] = {50, 99};

    add_heading(out, "launch_cost_seconds", "summary", "How long the checks delayed a launch.");
    for (size_t i = 0; stats->cost_count > 0 && i < COUNT_OF(percents); i++)
        text_add(out, "comm_tune_launch_cost_seconds{quantile=\"%g\"} %.3f\n", percents[i] / 100.0,
                 cost_percentile(stats, percents[i]) / 1e3);
    text_add(out, "comm_tune_launch_cost_seconds_sum %.3f\ncomm_tune_launch_cost_seconds_count %" PRIu64 "\n",
             (double)stats->cost_sum_ms / 1e3, stats->cost_count);
}

static void add_suspects(struct text *out, const struct stats *stats)
{
    struct failed_node *const *const end = stats->suspects + stats->suspect_count;

    add_heading(out, "suspect_failed_launches", "gauge", "Launches that a suspect node failed.");
    for (struct failed_node *const *node = stats->suspects; node < end; node++)
        text_add(out, "comm_tune_suspect_failed_launches{node=\"%s\",finding=\"%s\"} %" PRIu64 "\n", (*node)->name,
                 stats_finding_name((*node)->failures.finding), (*node)->failures.launches);
    add_heading(out, "suspect_users", "gauge", "Users whose jobs the evidence against a node comes from.");
    for (struct failed_node *const *node = stats->suspects; node < end; node++)
        text_add(out, "comm_tune_suspect_users{node=\"%s\"} %d\n", (*node)->name,
                 (*node)->failures.user_count + (*node)->failures.has_more_users);
    add_heading(out, "suspect_port", "gauge", "1 for each interface or RDMA port on which a suspect node failed.");
    for (struct failed_node *const *node = stats->suspects; node < end; node++)
        for (size_t i = 0; i < (*node)->port_count; i++)
            text_add(out, "comm_tune_suspect_port{node=\"%s\",port=\"%s\"} 1\n", (*node)->name, (*node)->ports[i]);
}

const char *stats_prometheus(struct stats *stats)
{
    struct text out = text_new(&stats->arena);

    add_counts(&out, stats);
    add_single(&out, "observed_total", "counter", "Launches under observe.", stats->observed);
    add_cost(&out, stats);
    add_suspects(&out, stats);
    add_single(&out, "unexplained_pairs", "gauge", "Failed pairs of nodes that point to no single node.",
               stats->unexplained_count);
    add_single(&out, "damaged_lines_total", "counter", "Damaged log lines, which were skipped.", stats->damaged_lines);
    add_single(&out, "limit_reached", "gauge", "1 if the log has more nodes, pairs or variables than stats can hold.",
               stats_reached_limit(stats));
    return out.string;
}
