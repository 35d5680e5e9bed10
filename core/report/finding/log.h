/* The system log. Not syslog(3), which waits for a log that is stuck, and whose state belongs to srun. */
#pragma once

#include "core/model/fact.h"
#include "core/model/node/outcome.h"
#include "core/model/options.h"

/* A launch has one line. A node may add its own error, and `watch` what it finds later. */
enum log_event { LOG_LAUNCH, LOG_NODE, LOG_WATCH, LOG_EVENTS };

/* What only the coordinator knows about a launch. */
struct launch_summary {
    const struct options *options;
    uint32_t cost_ms;
    struct strings passed;    /* the nodes that passed their probes with each other */
    struct strings variables; /* NAME=VALUE, or NAME for one that is removed */
    struct strings reasons;
    struct strings extras; /* the changes that are no variables of comm-tune's choice */
};

struct log_entry {
    enum log_event event;
    uint32_t job, step;
    enum outcome outcome;
    struct finding *const *findings; /* the most severe first */
    size_t finding_count;
    const struct launch_summary *summary; /* optional */
};

const char *verdict_name(enum outcome outcome);
const char *log_event_name(enum log_event event);

/* Within rsyslog's default limit. */
struct log_text {
    char text[8000];
};

/* docs/stats.md describes the fields, which sites and `comm-tune stats` parse. */
struct log_text format_log_entry(const struct log_entry *entry);
void write_log_entry(const struct log_entry *entry);

void log_finding(enum log_event event, uint32_t job, uint32_t step, enum outcome outcome, struct finding *finding);
