/* The one message for a failure of comm-tune itself, or of the site's configuration. */
#pragma once

#include "core/model/options.h"
#include "core/util/os/environment.h"

/* Prints and logs it. False if the job must not start. */
bool report_unchecked(struct fallback fallback, const char *cause, const struct environment *environment);

void report_bad_config(const char *cause, const struct options *options, uint32_t job, uint32_t step);
