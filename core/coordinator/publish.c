#include "core/report/report.h"

#include "core/plan/plan.h"
#include "core/report/finding/log.h"
#include "core/runtime/text.h"
#include "core/util/os/file.h"

#include <string.h>
#include <unistd.h>

/* %j, %s and %% are Slurm's own patterns, and let every step of a job keep its report. */
static const char *report_path(struct arena *arena, const struct step *step)
{
    struct text path = text_new(arena);

    for (const char *at = step->options.report; *at; at++) {
        if (at[0] != '%' || !at[1] || !strchr("js%", at[1]))
            text_add(&path, "%c", *at);
        else if (*++at == '%')
            text_add(&path, "%%");
        else
            text_add(&path, "%u", *at == 'j' ? step->job_id : step->step_id);
    }
    return path.string;
}

static void write_report(struct arena *arena, const struct step *step, struct plan *plan)
{
    const char *path = report_path(arena, step);
    const enum outcome outcome = plan->outcome;
    struct error error;

    if (write_file(path, json_pretty(arena, report_json(step, plan)), &error))
        return;
    plan_add_finding(arena, &step->options, plan, FINDING_REPORT_UNWRITABLE)->summary =
        FACT(REPORT_UNWRITABLE, .name = path, .error.text = arena_copy(arena, error.text));
    /* The nodes have agreed on the outcome, so it stays. */
    plan_conclude(plan, step->options.mode);
    plan->outcome = outcome;
}

void report_publish(struct arena *arena, const struct step *step, struct plan *plan, bool silent)
{
    struct text out = text_new(arena);

    if (*step->options.report)
        write_report(arena, step, plan);
    if (step->options.verbose && plan->variables)
        text_add(&out, "%s", report_plan(arena, step, plan));
    text_add(&out, "%s", report_message(arena, step, plan));
    if (!silent && plan->finding_count > 0 && !step->options.unlogged)
        log_findings(step->job_id, step->step_id, plan->outcome, plan->findings, plan->finding_count);
    if (!silent)
        write_all(STDERR_FILENO, out.string, out.length);
}
