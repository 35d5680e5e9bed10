/* One line of a system log. Any user can write one, so every value is checked before it is used. */
#pragma once

#include "core/model/node/outcome.h"
#include "core/report/finding/log.h"

enum line_kind { LINE_FOREIGN, LINE_DAMAGED, LINE_OURS };

/* The texts point into the line, and are "" where a field is missing or "-". */
struct log_line {
    const char *timestamp; /* the log's own, followed by the rest of the line's start */
    int64_t time;          /* for where there is none: 0 if unknown */
    uint32_t job, step, uid;
    enum outcome outcome;
    enum log_event event;
    bool is_released_format; /* of 0.2.0, whose `nodes` are not always at fault */
    bool observed, by_site, logs_all;
    bool has_cost;
    uint32_t cost_ms;
    char *finding, *nodes, *also, *pairs, *ports, *passed, *variables, *reason, *extras;
};

/* `text` ends with a NUL at `length`, and is cut into its fields. */
enum line_kind read_log_line(char *text, size_t length, struct log_line *line);

/* Letters, digits and the characters of `others`, but no punctuation first, so that it is never read as an option. */
bool is_plain_name(const char *name, const char *others);
