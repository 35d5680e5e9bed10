/* The system log. Not syslog(3), which waits for a log that is stuck, and whose state belongs to srun. */
#pragma once

#include "core/model/fact.h"
#include "core/model/node/outcome.h"

const char *verdict_name(enum outcome outcome);

/* One launch's line, with the most severe finding first. docs/administration.md describes its fields, which sites
 * parse. */
void log_findings(uint32_t job, uint32_t step, enum outcome outcome, struct finding *const *findings, size_t count);
