/* Adds one line to the counts and to the evidence. */
#include "launcher/stats/stats.h"

#include "core/report/finding/blame.h"
#include "launcher/stats/timestamp.h"

#include <stdlib.h>
#include <string.h>

enum { LONGEST_COST_MS = 1000000, MAX_FAILED = 16384, MAX_PAIRS = 32768, MAX_NAMES = 1024, MAX_LINE_FINDINGS = 64 };

#define NODE_PUNCTUATION "._-"

struct finding_name {
    const char *name;
    enum finding_kind kind;
};

/* An item of `finding` and `nodes`, of `also` or of `pairs`. */
struct item {
    enum finding_kind kind;
    char *nodes;
};

struct items {
    struct item items[MAX_LINE_FINDINGS];
    size_t count;
};

/* One line, while it is added. */
struct addition {
    struct stats *stats;
    const struct log_line *line;
    int64_t time;
    enum finding_kind kind;
    bool has_failure;
};

void stats_open(struct stats *stats, int64_t now, int64_t since)
{
    *stats = (struct stats){.now = now,
                            .since = since,
                            .costs = must_have(calloc(LONGEST_COST_MS + 1, sizeof *stats->costs)),
                            .finding_names = {sizeof(struct finding_name), FINDING_KINDS},
                            .nodes = {sizeof(struct failed_node), MAX_FAILED},
                            .pairs = {sizeof(struct failed_pair), MAX_PAIRS},
                            .passed = {sizeof(struct passed_node), MAX_NODES},
                            .ports = {sizeof(const char *), MAX_NAMES},
                            .variables = {sizeof(struct change), MAX_NAMES},
                            .extras = {sizeof(struct change), MAX_NAMES}};
    for (enum finding_kind kind = 0; kind < FINDING_KINDS; kind++)
        ((struct finding_name *)table_get(&stats->arena, &stats->finding_names, finding_name(kind)))->kind = kind;
}

#define EACH_TABLE(stats)                                                                             \
    {                                                                                                 \
        &(stats)->finding_names, &(stats)->nodes, &(stats)->pairs, &(stats)->passed, &(stats)->ports, \
            &(stats)->variables, &(stats)->extras                                                     \
    }

void stats_close(struct stats *stats)
{
    struct table *const tables[] = EACH_TABLE(stats);

    for (size_t i = 0; i < COUNT_OF(tables); i++)
        table_free(tables[i]);
    free(stats->costs);
    arena_free(&stats->arena);
}

bool stats_reached_limit(const struct stats *stats)
{
    const struct table *const tables[] = EACH_TABLE(stats);
    bool was_full = false;

    for (size_t i = 0; i < COUNT_OF(tables); i++)
        was_full |= tables[i]->was_full;
    return was_full;
}

const char *stats_finding_name(enum finding_kind kind)
{
    return kind == UNKNOWN_FINDING ? "unknown" : finding_name(kind);
}

/* By nearest rank. */
uint32_t cost_percentile(const struct stats *stats, uint32_t percent)
{
    uint32_t ms = 0;

    for (uint64_t seen = stats->costs[0]; 100 * seen < percent * stats->cost_count;)
        seen += stats->costs[++ms];
    return ms;
}

static bool is_node_list(const char *text)
{
    return !text[strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ[],/" NODE_PUNCTUATION)];
}

static bool add_item(const struct stats *stats, struct items *items, const char *name, char *nodes)
{
    const struct finding_name *known = table_find(&stats->finding_names, name);

    if (items->count < MAX_LINE_FINDINGS)
        items->items[items->count++] = (struct item){known ? known->kind : UNKNOWN_FINDING, nodes};
    return (known || is_plain_name(name, "-")) && (!*nodes || is_node_list(nodes));
}

/* FINDING:NODES;... Release 0.2.0 cuts a long list anywhere, so an item may lack its colon. */
static bool split_items(const struct stats *stats, char *list, struct items *items)
{
    while (list && *list) {
        char *nodes = strsep(&list, ";");
        const char *name = strsep(&nodes, ":");

        if (nodes && !add_item(stats, items, name, nodes))
            return false;
    }
    return true;
}

/* A launch can leave several lines, and a line can name a node several times. False for all but the first. */
static bool add_failure(struct addition *addition, struct failures *failures)
{
    const struct log_line *line = addition->line;
    const bool is_new = failures->launches == 0 || failures->last_job != line->job ||
                        failures->last_step != line->step || line->job == 0;
    size_t user = 0;

    if (!addition->time)
        addition->time = read_timestamp(line->timestamp, addition->stats->now);
    if (is_new)
        failures->finding = addition->kind;
    failures->launches += is_new;
    failures->last_job = line->job;
    failures->last_step = line->step;
    failures->last_time = LARGER(failures->last_time, addition->time ? addition->time : line->time);
    while (user < failures->user_count && failures->users[user] != line->uid)
        user++;
    failures->has_more_users |= user == MAX_LISTED;
    if (user == failures->user_count && user < MAX_LISTED)
        failures->users[failures->user_count++] = line->uid;
    return is_new;
}

static struct failed_node *add_failed_node(struct addition *addition, const char *name, bool is_blamed)
{
    struct stats *stats = addition->stats;
    struct failed_node *node =
        is_plain_name(name, NODE_PUNCTUATION) ? table_get(&stats->arena, &stats->nodes, name) : NULL;

    if (!node)
        return NULL;
    if (node->failures.launches == 0)
        node->first = stats->position;
    node->last = stats->position;
    node->blamed += (add_failure(addition, &node->failures) || node->blamed == 0) && is_blamed;
    addition->has_failure = true;
    return node;
}

static bool blame_node(void *addition, const char *name)
{
    add_failed_node(addition, name, true);
    return true;
}

static void add_pair(struct addition *addition, const char *one, const char *other)
{
    const int order = strcmp(one, other);
    char name[2 * (MAX_NODE_NAME + 1)];

    if (order == 0)
        return;
    struct failed_node *first = add_failed_node(addition, order < 0 ? one : other, false);
    struct failed_node *second = add_failed_node(addition, order < 0 ? other : one, false);
    if (!first || !second)
        return;
    stpcpy(stpcpy(stpcpy(name, first->name), "/"), second->name);

    struct failed_pair *pair = table_get(&addition->stats->arena, &addition->stats->pairs, name);
    if (!pair)
        return;
    pair->nodes[0] = first;
    pair->nodes[1] = second;
    pair->logs_all |= addition->line->logs_all;
    add_failure(addition, &pair->failures);
}

static void add_pairs(struct addition *addition, char *list)
{
    while (list) {
        char *second = strsep(&list, ",");
        const char *first = strsep(&second, "/");

        if (second)
            add_pair(addition, first, second);
    }
}

/* Release 0.2.0 names both nodes of a pair, all nodes where every probe fails, and healthy ones for `not-checked`. */
static void add_blame(struct addition *addition, char *nodes)
{
    const enum blame_scope scope = blame_scope(addition->kind);
    const bool is_released = addition->line->is_released_format;

    if (scope < BLAME_NODE || (is_released && addition->kind == FINDING_NOT_CHECKED))
        return;
    if (!is_released || scope == BLAME_NODE || !strpbrk(nodes, ",[")) {
        hostlist_each(nodes, blame_node, addition);
    } else {
        const char *first = strsep(&nodes, ",");

        if (nodes && !strpbrk(nodes, ",[]"))
            add_pair(addition, first, nodes);
    }
}

/* NODE/PORT,... */
static void add_ports(struct stats *stats, char *list)
{
    while (list && *list) {
        char *name = strsep(&list, ",");
        struct failed_node *node = table_find(&stats->nodes, strsep(&name, "/"));

        if (!node || !name || node->port_count == MAX_LISTED || !is_plain_name(name, "._-:@+") ||
            strings_have(&(const struct strings){node->ports, node->port_count}, name))
            continue;
        const char **port = table_get(&stats->arena, &stats->ports, name);
        if (port)
            node->ports[node->port_count++] = *port;
    }
}

static bool add_passed_node(void *context, const char *name)
{
    struct stats *stats = context;
    struct passed_node *node = table_get(&stats->arena, &stats->passed, name);

    if (node)
        node->launches++;
    return node != NULL;
}

static const char *keep_text(struct arena *arena, const char *text)
{
    return text && *text ? printable(arena, arena_format(arena, "%.400s", text)) : NULL;
}

static void add_changes(struct stats *stats, struct table *table, char *list, const char *separator, const char *reason)
{
    while (list && *list) {
        char *value = strsep(&list, separator);
        const char *name = strsep(&value, "=");
        struct change *change = table_find(table, name);

        if (!change && is_plain_name(name, "_-") && (change = table_get(&stats->arena, table, name)))
            *change =
                (struct change){change->name, 0, keep_text(&stats->arena, value), keep_text(&stats->arena, reason)};
        if (change)
            change->launches++;
    }
}

/* A job that asks gets variables on a healthy cluster too, so there it takes a finding about the network. */
static bool needs_repair(const struct log_line *line, const struct items *findings)
{
    bool has_cause = line->by_site;

    for (size_t i = 0; i < findings->count; i++) {
        const enum finding_kind kind = findings->items[i].kind;

        has_cause |= blame_scope(kind) == BLAME_LINK || kind == FINDING_DEAD_INTERFACE || kind == FINDING_SLOW_NETWORK;
    }
    return has_cause && (line->is_released_format || *line->variables);
}

static void add_counts(struct counts *sum, const struct counts *line)
{
    sum->launches += line->launches;
    sum->repairs += line->repairs;
    sum->would_repair += line->would_repair;
    sum->stops += line->stops;
    sum->run_time += line->run_time;
}

static struct counts count_launch(struct stats *stats, const struct log_line *line, const struct items *findings)
{
    const bool is_repair = needs_repair(line, findings);

    stats->observed += line->observed;
    stats->partly_logged += line->is_released_format || (line->has_cost && !line->logs_all);
    if (line->has_cost) {
        stats->costs[SMALLER(line->cost_ms, LONGEST_COST_MS)]++;
        stats->cost_count++;
        stats->cost_sum_ms += SMALLER(line->cost_ms, LONGEST_COST_MS);
    }
    if (line->observed && is_repair)
        add_changes(stats, &stats->variables, line->variables, " ", line->reason);
    if (line->observed && line->by_site)
        add_changes(stats, &stats->extras, line->extras, ",", NULL);
    return (struct counts){1, is_repair && line->outcome == OUTCOME_PLAN, is_repair && line->observed,
                           line->outcome == OUTCOME_STOP};
}

static void count_line(struct stats *stats, const struct log_line *line, const struct items *findings)
{
    const struct counts counts = line->event == LOG_LAUNCH ? count_launch(stats, line, findings)
                                                           : (struct counts){.run_time = line->event == LOG_WATCH};

    add_counts(&stats->total, &counts);
    for (size_t i = 0; i < findings->count; i++) {
        struct counts share = counts;
        size_t first = 0;

        while (findings->items[first].kind != findings->items[i].kind)
            first++;
        /* Only the most severe finding stops a job. */
        share.stops = i == 0 ? counts.stops : 0;
        if (first == i)
            add_counts(&stats->findings[findings->items[i].kind], &share);
    }
}

static void add_evidence(struct addition *addition, const struct items *findings, const struct items *pairs)
{
    struct stats *stats = addition->stats;
    const struct log_line *line = addition->line;

    for (size_t i = 0; i < findings->count; i++) {
        addition->kind = findings->items[i].kind;
        if (*findings->items[i].nodes)
            add_blame(addition, findings->items[i].nodes);
    }
    for (size_t i = 0; i < pairs->count; i++) {
        addition->kind = pairs->items[i].kind;
        add_pairs(addition, pairs->items[i].nodes);
    }
    add_ports(stats, line->ports);
    if (*line->passed)
        hostlist_each(line->passed, add_passed_node, stats);
    stats->position.passed += line->logs_all && *line->passed;
    stats->position.failed += line->logs_all && addition->has_failure;
}

void stats_add(struct stats *stats, const struct log_line *line)
{
    struct addition addition = {stats, line};
    struct items findings, pairs;

    findings.count = pairs.count = 0;
    if ((*line->finding && !add_item(stats, &findings, line->finding, line->nodes)) ||
        !split_items(stats, line->also, &findings) || !split_items(stats, line->pairs, &pairs)) {
        stats->damaged_lines++;
        return;
    }
    if (stats->since) {
        addition.time = read_timestamp(line->timestamp, stats->now);
        addition.time = addition.time ? addition.time : line->time;
        stats->undated_lines += addition.time == 0;
        if (addition.time < stats->since)
            return;
    }
    stats->own_lines++;
    count_line(stats, line, &findings);
    add_evidence(&addition, &findings, &pairs);
}
