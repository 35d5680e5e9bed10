/* What `comm-tune stats` gathers from a log. Its size does not depend on the number of lines. */
#pragma once

#include "core/model/finding.h"
#include "core/runtime/text.h"
#include "launcher/stats/line.h"
#include "launcher/stats/table.h"

enum { MAX_LOG_LINE = 64 * 1024, MAX_LISTED = 8 };

/* Stands for the findings of a later release, and for made-up ones. */
#define UNKNOWN_FINDING FINDING_KINDS

struct counts {
    uint64_t launches, repairs, would_repair, stops;
    uint64_t run_time; /* reports of `watch` */
};

/* The failures in which a node or a pair took part. The lists hold the first MAX_LISTED. */
struct failures {
    uint64_t launches;
    int64_t last_time; /* 0 if unknown */
    uint32_t last_job, last_step;
    enum finding_kind finding; /* the latest */
    uint32_t users[MAX_LISTED];
    uint8_t user_count;
    bool has_more_users;
};

/* A place in the sequence of launches under `log = all`. */
struct launch_index {
    uint64_t passed, failed;
};

struct failed_node {
    const char *name;
    struct failures failures;
    uint64_t blamed; /* by the launch itself */
    const char *ports[MAX_LISTED];
    size_t port_count;
    struct launch_index first, last;

    /* From find_suspects_in_log(). A pair is open while neither of its nodes is a suspect. */
    uint64_t passed;
    struct failed_pair **pairs;
    size_t pair_count, open_pairs, open_pairs_with_working;
    bool is_suspect, is_confirmed;
};

struct failed_pair {
    const char *name;
    struct failed_node *nodes[2];
    struct failures failures;
    bool logs_all; /* so the log would also show the launches that these nodes passed */
};

struct passed_node {
    const char *name;
    uint64_t launches;
};

/* One variable that `repair` would set, with its first value and reason, or another change. */
struct change {
    const char *name;
    uint64_t launches;
    const char *value, *reason;
};

struct stats {
    struct arena arena;
    int64_t now, since;
    uint64_t lines, own_lines, damaged_lines, undated_lines;
    struct counts total, findings[FINDING_KINDS + 1];
    uint64_t observed, partly_logged; /* launches under `observe`; and those without `log = all` */
    uint64_t *costs;                  /* how many launches took each number of ms */
    uint64_t cost_count, cost_sum_ms;
    struct launch_index position;
    struct table finding_names, nodes, pairs, passed, ports, variables, extras;

    /* From find_suspects_in_log(), the most frequent first. */
    struct failed_node **suspects;
    size_t suspect_count;
    struct failed_pair **unexplained;
    size_t unexplained_count;
};

/* tally.c */
void stats_open(struct stats *stats, int64_t now, int64_t since);
void stats_close(struct stats *stats);
void stats_add(struct stats *stats, const struct log_line *line);
uint32_t cost_percentile(const struct stats *stats, uint32_t percent);
const char *stats_finding_name(enum finding_kind kind);
bool stats_reached_limit(const struct stats *stats);

/* input.c. The error does not name the file. */
void stats_add_text(struct stats *stats, char *text, size_t length);
bool stats_read(struct stats *stats, int fd, struct error *error);

/* suspects.c */
void find_suspects_in_log(struct stats *stats);
struct strings partner_names(struct arena *arena, const struct failed_node *node);

/* Each in the file of its name. */
const char *stats_text(struct stats *stats);
json_t *stats_json(struct stats *stats);
const char *stats_prometheus(struct stats *stats);
