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

void report_bad_config(const char *cause, const struct options *options, uint32_t job, uint32_t step)
{
    log_launch(
        &(const struct log_entry){job, step, "untouched", FINDING_BAD_CONFIG, SEVERITY_WARNING, .message = cause});
    if (options->mode != MODE_OFF && !options->ignored[FINDING_BAD_CONFIG] &&
        !(options->site_enabled && options->verbosity == TELL_NOTHING))
        say("warning", "the site's configuration is invalid (%s), so the job starts without checks or tuning [%s]",
            cause, finding_name(FINDING_BAD_CONFIG));
}
