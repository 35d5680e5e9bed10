/* Writes the step's files and its message. Neither a stalled file system nor a full pipe holds the verdict up long. */
#include "core/coordinator/coordinator.h"

#include "core/capture/capture.h"
#include "core/report/report.h"
#include "core/util/clock.h"
#include "core/util/os/file.h"

#include <string.h>
#include <unistd.h>

/* %j, %s and %% are Slurm's own patterns, and let every step of a job keep its file. */
static const char *expand_path(struct arena *arena, const struct step *step, const char *pattern)
{
    struct text path = text_new(arena);

    for (const char *at = pattern; *at; at++) {
        if (at[0] != '%' || !at[1] || !strchr("js%", at[1]))
            text_add(&path, "%c", *at);
        else if (*++at == '%')
            text_add(&path, "%%");
        else
            text_add(&path, "%u", *at == 'j' ? step->job_id : step->step_id);
    }
    return path.string;
}

struct output {
    struct loop_worker worker;
    const char *path; /* NULL for standard error */
    const char *text;
    bool written;
    struct error error;
};

static void write_output(void *context)
{
    struct output *output = context;

    output->written = output->path ? write_file(output->path, output->text, &output->error)
                                   : write_all(STDERR_FILENO, output->text, strlen(output->text));
}

/* Returns why the text is not written yet, or NULL. */
static const char *write_with_timeout(struct coordinator *coordinator, const char *path, const char *text)
{
    const uint32_t timeout_ms = coordinator->deadlines.reply / 3;
    struct output *output = ARENA_NEW(&coordinator->arena, struct output, 1);

    *output = (struct output){.path = path, .text = text};
    loop_worker_run(&output->worker, &coordinator->loop, write_output, output);
    if (!loop_worker_wait(&output->worker, now_ms() + timeout_ms))
        return arena_format(&coordinator->arena, "its file system did not answer within %.1f s", timeout_ms / 1000.0);
    return output->written ? NULL : output->error.text;
}

static void write_step_file(struct coordinator *coordinator, const char *what, const char *pattern, const char *text)
{
    struct arena *arena = &coordinator->arena;
    const struct step *step = &coordinator->step;
    struct plan *plan = &coordinator->plan;
    const char *path = expand_path(arena, step, pattern);
    const char *failure = text ? write_with_timeout(coordinator, path, text) : "the step was not checked";
    const enum outcome outcome = plan->outcome;

    if (!failure)
        return;
    plan_add_finding(arena, &step->options, plan, FINDING_REPORT_UNWRITABLE)->summary =
        FACT(REPORT_UNWRITABLE, .found = what, .name = path, .error.text = failure);
    /* The nodes have agreed on the outcome, so it stays. */
    plan_conclude(plan, step->options.mode);
    plan->outcome = outcome;
}

void coordinator_write_capture(struct coordinator *coordinator)
{
    struct arena *arena = &coordinator->arena;
    const struct step *step = &coordinator->step;
    const struct plan *plan = &coordinator->plan;

    if (!*step->options.capture)
        return;
    json_t *capture = plan->variables ? capture_to_json(step, plan, coordinator->snapshot) : NULL;

    write_step_file(coordinator, "capture", step->options.capture,
                    capture ? arena_format(arena, "%s\n", json_compact(arena, capture)) : NULL);
}

void coordinator_publish(struct coordinator *coordinator, bool silent)
{
    struct arena *arena = &coordinator->arena;
    const struct step *step = &coordinator->step;
    const struct plan *plan = &coordinator->plan;
    struct text out = text_new(arena);

    coordinator_write_capture(coordinator);
    if (*step->options.report)
        write_step_file(coordinator, "report", step->options.report, json_pretty(arena, report_json(step, plan)));
    if (step->options.verbose && plan->variables)
        text_add(&out, "%s", report_plan(arena, step, plan));
    text_add(&out, "%s", report_message(arena, step, plan));
    if (!silent && !step->options.unlogged)
        log_launch(arena, step, plan, (uint32_t)(now_ms() - LARGER(coordinator->began_ms, coordinator->complete_ms)));
    if (!silent && out.length > 0)
        write_with_timeout(coordinator, NULL, out.string);
}

void coordinator_print(struct coordinator *coordinator, const char *text)
{
    write_with_timeout(coordinator, NULL, arena_copy(&coordinator->arena, text));
}

void coordinator_record_fault(struct coordinator *coordinator, struct finding *fault)
{
    struct arena *arena = &coordinator->arena;
    const struct step *step = &coordinator->step;
    struct plan plan = coordinator->plan;

    if (!step->options.unlogged)
        log_finding(LOG_WATCH, step->job_id, step->step_id, plan.outcome, fault);
    if (!*step->options.report)
        return;
    plan.findings = ARENA_NEW(arena, struct finding *, ++plan.finding_count);
    for (size_t i = 0; i < plan.finding_count; i++)
        plan.findings[i] = i == 0 ? fault : coordinator->plan.findings[i - 1];
    write_with_timeout(coordinator, expand_path(arena, step, step->options.report),
                       json_pretty(arena, report_json(step, &plan)));
}
