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
    /* The nodes have agreed on the outcome, and a lost report is no reason to change it. */
    plan_conclude(plan, step->options.mode);
    plan->outcome = outcome;
}

/* A few nodes stand by their plain names, so that grep finds them. */
static const char *logged_nodes(struct arena *arena, const struct strings *nodes)
{
    return nodes->count <= FEW_NODES ? hostlist_brief(arena, nodes) : hostlist_compress(arena, nodes);
}

static void log_findings(struct arena *arena, const struct step *step, const struct plan *plan)
{
    const struct finding *first = plan->findings[0];
    struct text others = text_new(arena);

    for (size_t i = 1; i < plan->finding_count; i++)
        text_add(&others, "%s%s:%s", i > 1 ? ";" : "", finding_name(plan->findings[i]->kind),
                 logged_nodes(arena, &plan->findings[i]->nodes));
    log_launch(&(const struct log_entry){step->job_id, step->step_id, verdict_name(plan->outcome), first->kind,
                                         first->severity, logged_nodes(arena, &first->nodes), others.string,
                                         finding_summary(first).text});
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
        log_findings(arena, step, plan);
    if (!silent)
        write_all(STDERR_FILENO, out.string, out.length);
}
