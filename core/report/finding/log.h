/* The system log. Not syslog(3), which waits for a log that is stuck, and whose state belongs to srun. */
#pragma once

#include "core/model/fact.h"
#include "core/model/node/outcome.h"

const char *verdict_name(enum outcome outcome);

/* One launch's line. docs/administration.md describes its fields, which sites parse. */
struct log_entry {
    uint32_t job, step;
    const char *verdict;
    enum finding_kind finding; /* the gravest */
    enum severity severity;
    const char *nodes;  /* optional */
    const char *others; /* optional: "FINDING:NODES;..." */
    const char *message;
};

void log_launch(const struct log_entry *entry);
