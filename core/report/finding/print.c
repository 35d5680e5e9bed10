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

bool report_unchecked(struct fallback fallback, const char *cause, const struct environment *environment)
{
    const enum outcome outcome = fallback.stop ? OUTCOME_STOP : OUTCOME_UNCHANGED;
    const char *node = environment_get(environment, "SLURMD_NODENAME");
    struct finding finding = {
        FINDING_NOT_CHECKED, SEVERITY_WARNING, {&node, node != NULL}, .summary = FACT(FAILURE, .error.text = cause)};

    if (!fallback.unlogged)
        log_findings((uint32_t)environment_number(environment, "SLURM_JOB_ID", UINT32_MAX, 0),
                     (uint32_t)environment_number(environment, "SLURM_STEP_ID", UINT32_MAX, 0), outcome,
                     &(struct finding *){&finding}, 1);
    if (!fallback.quiet)
        print_finding(STDERR_FILENO, &finding, outcome);
    return !fallback.stop;
}

void report_bad_config(const char *cause, const struct options *options, uint32_t job, uint32_t step)
{
    struct finding finding = {FINDING_BAD_CONFIG, SEVERITY_WARNING, .summary = FACT(BAD_CONFIG, .error.text = cause)};

    log_findings(job, step, OUTCOME_UNCHANGED, &(struct finding *){&finding}, 1);
    if (options->mode != MODE_OFF && !options->ignored[FINDING_BAD_CONFIG] &&
        !(options->site_enabled && options->verbosity == VERBOSITY_NONE))
        print_finding(STDERR_FILENO, &finding, OUTCOME_UNCHANGED);
}
