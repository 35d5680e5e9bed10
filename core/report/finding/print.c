#include "core/report/finding/print.h"

#include "core/report/finding/text.h"
#include "core/util/os/file.h"

#include <string.h>
#include <unistd.h>

/* Not dprintf, which may split the line and allocates. */
void print_finding(int fd, const struct finding *finding, enum outcome outcome)
{
    struct line line = finding_first_line(finding, outcome);
    const size_t length = strlen(line.text);

    line.text[length] = '\n';
    write_all(fd, line.text, length + 1);
}

static void report_failure(struct fallback fallback, const char *cause, const struct environment *environment,
                           enum log_event event, bool is_own_error)
{
    const enum outcome outcome = fallback.stop ? OUTCOME_STOP : OUTCOME_UNCHANGED;
    const char *node = environment_get(environment, "SLURMD_NODENAME");
    struct finding finding = {FINDING_NOT_CHECKED,
                              SEVERITY_WARNING,
                              {&node, node != NULL},
                              .summary = FACT(FAILURE, .error.text = cause),
                              .is_own_error = is_own_error};

    if (!fallback.unlogged)
        log_finding(event, (uint32_t)environment_number(environment, "SLURM_JOB_ID", UINT32_MAX, 0),
                    (uint32_t)environment_number(environment, "SLURM_STEP_ID", UINT32_MAX, 0), outcome, &finding);
    if (!fallback.quiet)
        print_finding(STDERR_FILENO, &finding, outcome);
}

bool report_unchecked(struct fallback fallback, const char *cause, const struct environment *environment)
{
    report_failure(fallback, cause, environment, LOG_LAUNCH, false);
    return !fallback.stop;
}

void report_no_verdict(struct fallback fallback, const char *cause, const struct environment *environment,
                       bool is_first_node, bool is_own_error)
{
    fallback.quiet |= !is_first_node;
    if (is_first_node || is_own_error)
        report_failure(fallback, cause, environment, is_first_node ? LOG_LAUNCH : LOG_NODE, is_own_error);
}

void report_disabled(const struct options *options)
{
    if (options->torch)
        print_finding(STDERR_FILENO,
                      &(struct finding){FINDING_NOT_CHECKED, SEVERITY_WARNING, .summary = FACT(TORCH_DISABLED)},
                      OUTCOME_PLAN);
}

void report_bad_config(const char *cause, const struct options *options, uint32_t job, uint32_t step)
{
    struct finding finding = {FINDING_BAD_CONFIG, SEVERITY_WARNING, .summary = FACT(BAD_CONFIG, .error.text = cause)};

    log_finding(LOG_LAUNCH, job, step, OUTCOME_UNCHANGED, &finding);
    if (options->mode != MODE_OFF && !options->ignored[FINDING_BAD_CONFIG] &&
        !(options->site_enabled && options->verbosity == VERBOSITY_NONE))
        print_finding(STDERR_FILENO, &finding, OUTCOME_UNCHANGED);
}
