/* Findings that the plugin and the launcher report themselves, where there is no coordinator. */
#pragma once

#include "core/model/options.h"
#include "core/report/finding/log.h"
#include "core/util/os/environment.h"

void print_finding(int fd, const struct finding *finding, enum outcome outcome);

/* Prints and logs a failure of comm-tune itself. False if the job must not start. */
bool report_unchecked(struct fallback fallback, const char *cause, const struct environment *environment);

/* For a task whose node got no verdict. The step has one message, but each node logs its own error. */
void report_no_verdict(struct fallback fallback, const char *cause, const struct environment *environment,
                       bool is_first_node, bool is_own_error);

/* Under `enabled = no`, warns a job that relies on comm-tune. */
void report_disabled(const struct options *options);

void report_bad_config(const char *cause, const struct options *options, uint32_t job, uint32_t step);
