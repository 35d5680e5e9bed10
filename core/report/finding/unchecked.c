#include "core/report/finding/unchecked.h"

#include "core/report/finding/log.h"
#include "core/util/message.h"

bool report_unchecked(struct fallback fallback, const char *cause, const struct environment *environment)
{
    if (!fallback.unlogged)
        log_launch(&(const struct log_entry){(uint32_t)environment_number(environment, "SLURM_JOB_ID", UINT32_MAX, 0),
                                             (uint32_t)environment_number(environment, "SLURM_STEP_ID", UINT32_MAX, 0),
                                             fallback.stop ? "stop" : "untouched", FINDING_NOT_CHECKED,
                                             SEVERITY_WARNING, environment_get(environment, "SLURMD_NODENAME"),
                                             .message = cause});
    if (!fallback.quiet)
        say(fallback.stop ? "error" : "warning", "%.511s, so the job %s [%s]", cause,
            fallback.stop ? "was not started" : "starts without checks or tuning", finding_name(FINDING_NOT_CHECKED));
    return !fallback.stop;
}
