#include "launcher/stats/stats.h"

#include <inttypes.h>
#include <pwd.h>
#include <time.h>

enum { MAX_SHOWN = 20 };

static const char *launches(struct arena *arena, uint64_t count)
{
    return arena_format(arena, "%" PRIu64 " launch%s", count, count == 1 ? "" : "es");
}

static void add_totals(struct text *out, const struct stats *stats)
{
    text_add(out, "%s: %" PRIu64 " repaired, %" PRIu64 " stopped, %" PRIu64 " under observe\n",
             launches(out->arena, stats->total.launches), stats->total.repairs, stats->total.stops, stats->observed);
    if (stats->cost_count > 0)
        text_add(out, "Launch cost: median %u ms, 99th percentile %u ms\n", cost_percentile(stats, 50),
                 cost_percentile(stats, 99));
}

static void add_findings(struct text *out, const struct stats *stats)
{
    bool has_heading = false;

    for (enum finding_kind kind = 0; kind <= UNKNOWN_FINDING; kind++) {
        const struct counts *counts = &stats->findings[kind];

        if (counts->launches + counts->run_time == 0)
            continue;
        if (!has_heading)
            text_add(out, "\n%-22s %9s %9s %13s %8s %9s\n", "Finding", "Launches", "Repaired", "Would repair",
                     "Stopped", "By watch");
        has_heading = true;
        text_add(out, "%-22s %9" PRIu64 " %9" PRIu64 " %13" PRIu64 " %8" PRIu64 " %9" PRIu64 "\n",
                 stats_finding_name(kind), counts->launches, counts->repairs, counts->would_repair, counts->stops,
                 counts->run_time);
    }
}

static void add_rest(struct text *out, size_t count)
{
    if (count > MAX_SHOWN)
        text_add(out, "  and %zu more, which --json lists\n", count - MAX_SHOWN);
}

static void add_changes(struct text *out, const struct stats *stats)
{
    const char *reason = NULL;

    if (stats->observed == 0)
        return;
    text_add(out, "\nSwitching to repair would set variables in %" PRIu64 " of %s\n", stats->total.would_repair,
             launches(out->arena, stats->observed));
    for (size_t i = 0; i < SMALLER(stats->variables.count, MAX_SHOWN); i++) {
        const struct change *change = stats->variables.records[i];

        if (change->reason && !streq(change->reason, reason))
            text_add(out, "  for example because %s:\n", reason = change->reason);
        text_add(out, "  %7" PRIu64 "  %s%s%s\n", change->launches, change->name, change->value ? "=" : " (removed)",
                 change->value ? change->value : "");
    }
    add_rest(out, stats->variables.count);
    for (size_t i = 0; i < SMALLER(stats->extras.count, MAX_SHOWN); i++) {
        const struct change *change = stats->extras.records[i];

        text_add(out, "  %s would also get: %s\n", launches(out->arena, change->launches), change->name);
    }
}

static void add_source(struct text *out, const struct failures *failures)
{
    char when[32] = "";
    struct tm local;

    text_add(out, "    from the jobs of ");
    for (size_t i = 0; i < failures->user_count; i++) {
        const struct passwd *user = getpwuid(failures->users[i]);

        text_add(out, "%s%s%suid %u%s", i ? ", " : "", user ? printable(out->arena, user->pw_name) : "",
                 user ? " (" : "", failures->users[i], user ? ")" : "");
    }
    if (failures->last_time && localtime_r(&(time_t){failures->last_time}, &local))
        strftime(when, sizeof when, " at %F %R", &local);
    text_add(out, "%s; last in step %u.%u%s\n", failures->has_more_users ? " and others" : "", failures->last_job,
             failures->last_step, when);
}

static void add_suspect(struct text *out, const struct failed_node *node)
{
    const struct strings partners = partner_names(out->arena, node);

    text_add(out, "  %s", node->name);
    for (size_t i = 0; i < node->port_count; i++)
        text_add(out, "%s%s", i ? "," : " ", node->ports[i]);
    text_add(out, ": failed %s and passed %" PRIu64 " [%s]\n", launches(out->arena, node->failures.launches),
             node->passed, stats_finding_name(node->failures.finding));
    if (node->blamed > 0)
        text_add(out, "    shown to be at fault by %s\n", launches(out->arena, node->blamed));
    if (partners.count > 0)
        text_add(out, "    failed with %s%s\n", hostlist_brief(out->arena, &partners),
                 node->blamed > 0     ? ""
                 : node->is_confirmed ? ", which pass without it"
                                      : ", but the log does not show that they pass without it");
    add_source(out, &node->failures);
}

static void add_suspects(struct text *out, const struct stats *stats)
{
    text_add(out, stats->suspect_count ? "\nSuspect nodes:\n" : "\nNo node is suspect.\n");
    for (size_t i = 0; i < SMALLER(stats->suspect_count, MAX_SHOWN); i++)
        add_suspect(out, stats->suspects[i]);
    add_rest(out, stats->suspect_count);
    if (stats->suspect_count > 0)
        text_add(out, "  Any user can write to the log, so confirm with: comm-tune check --node %s\n",
                 stats->suspects[0]->name);
    if (stats->unexplained_count > 0)
        text_add(out, "\nFailed pairs that point to no single node:\n");
    for (size_t i = 0; i < SMALLER(stats->unexplained_count, MAX_SHOWN); i++) {
        const struct failed_pair *pair = stats->unexplained[i];

        text_add(out, "  %s and %s: failed %s [%s]\n", pair->nodes[0]->name, pair->nodes[1]->name,
                 launches(out->arena, pair->failures.launches), stats_finding_name(pair->failures.finding));
        add_source(out, &pair->failures);
    }
    add_rest(out, stats->unexplained_count);
}

static void add_input(struct text *out, const struct stats *stats)
{
    text_add(out, "\nRead %" PRIu64 " line(s), used %" PRIu64 ", and skipped %" PRIu64 " damaged.\n", stats->lines,
             stats->own_lines, stats->damaged_lines);
    if (stats->undated_lines > 0)
        text_add(out, "--since left out %" PRIu64 " line(s) without a time.\n", stats->undated_lines);
    if (stats->partly_logged > 0)
        text_add(out, "Healthy launches are not all counted: that needs log = all in comm-tune.conf.\n");
    if (stats_reached_limit(stats))
        text_add(out, "The log has more nodes, pairs or variables than stats can hold, so later ones are left out.\n");
}

const char *stats_text(struct stats *stats)
{
    struct text out = text_new(&stats->arena);

    add_totals(&out, stats);
    add_findings(&out, stats);
    add_changes(&out, stats);
    add_suspects(&out, stats);
    add_input(&out, stats);
    return out.string;
}
