/* comm-tune why */
#include "launcher/commands.h"

#include "core/report/report.h"
#include "launcher/why/steps.h"

static bool prints_json;

static const char *const state_names[] = {
    [JOB_PROGRESSING] = "progressing", [JOB_IDLE] = "idle",       [JOB_SUSPENDED] = "suspended",
    [JOB_DEBUGGED] = "debugged",       [JOB_UNCLEAR] = "unclear", [JOB_FAULTY] = "stalled",
};

static const char *step_name(struct arena *arena, uint32_t job, const struct inspected_step *step)
{
    return step->number == NO_STEP ? arena_format(arena, "%u.batch", job)
                                   : arena_format(arena, "%u.%u", job, step->number);
}

/* A fault comes before a straggler, and a busy step before an idle one. */
static int interest(const struct diagnosis *diagnosis)
{
    return diagnosis->state == JOB_FAULTY    ? 4
           : diagnosis->has_finding          ? 3
           : diagnosis->state == JOB_UNCLEAR ? 2
                                             : diagnosis->state != JOB_IDLE;
}

static const struct inspected_step *main_step(const struct inspected_step *steps, size_t count)
{
    const struct inspected_step *best = steps;

    for (size_t i = 1; i < count; i++)
        best = interest(&steps[i].diagnosis) > interest(&best->diagnosis) ? &steps[i] : best;
    return best;
}

static const char *as_text(struct arena *arena, uint32_t job, const struct inspected_step *steps, size_t count)
{
    const struct inspected_step *first = main_step(steps, count);
    struct text text = text_new(arena);

    text_append(&text, report_diagnosis(arena, &first->diagnosis.finding, first->diagnosis.has_finding));
    if (count > 1)
        text_add(&text, "  that is step %s\n", step_name(arena, job, first));
    for (const struct inspected_step *step = steps; step < steps + count; step++)
        if (step != first)
            text_add(&text, "  step %s: %s%s%s%s\n", step_name(arena, job, step),
                     finding_summary(&step->diagnosis.finding).text, step->diagnosis.has_finding ? " [" : "",
                     step->diagnosis.has_finding ? finding_name(step->diagnosis.finding.kind) : "",
                     step->diagnosis.has_finding ? "]" : "");
    return text.string;
}

static json_t *details_json(struct arena *arena, const struct finding *finding)
{
    const struct strings lines = finding_body(arena, finding, SIZE_MAX, true);

    return json_texts(lines.items, lines.count);
}

static json_t *suspect_json(struct arena *arena, uint32_t job, const struct inspected_step *step)
{
    const struct diagnosis *diagnosis = &step->diagnosis;
    const struct finding *finding = &diagnosis->finding;
    json_t *ranks = json_array();

    for (size_t i = 0; i < diagnosis->rank_count; i++)
        json_array_append_new(ranks, json_integer(diagnosis->ranks[i]));
    return json_pack("{so so ss ss sb sf so so}", "nodes", json_texts(finding->nodes.items, finding->nodes.count),
                     "ranks", ranks, "finding", finding_name(finding->kind), "step", step_name(arena, job, step),
                     "certain", diagnosis->is_certain, "seconds", diagnosis->lasted_ms / 1000.0, "message",
                     json_text(finding_summary(finding).text), "details", details_json(arena, finding));
}

/* docs/hangs.md describes this format. Fields may be added, and never changed or removed. */
static json_t *as_json(struct arena *arena, uint32_t job, const struct inspected_step *steps, size_t count)
{
    const struct diagnosis *first = &main_step(steps, count)->diagnosis;
    json_t *suspects = json_array(), *all = json_array();

    for (const struct inspected_step *step = steps; step < steps + count; step++) {
        const struct finding *finding = &step->diagnosis.finding;

        if (step->diagnosis.has_finding)
            json_array_append_new(suspects, suspect_json(arena, job, step));
        if (step->samples.node_count > 0)
            json_array_append_new(all, json_pack("{ss ss so so so}", "step", step_name(arena, job, step), "verdict",
                                                 state_names[step->diagnosis.state], "summary",
                                                 json_text(finding_summary(finding).text), "details",
                                                 details_json(arena, finding), "samples",
                                                 record_to_json(step_sample_fields, &step->samples)));
    }
    return json_pack("{ss si sI ss so so so}", "format", "comm-tune why", "version", 1, "job", (json_int_t)job,
                     "verdict", state_names[first->state], "summary", json_text(finding_summary(&first->finding).text),
                     "suspects", suspects, "steps", all);
}

static int publish(struct arena *arena, uint32_t job, const struct inspected_step *steps, size_t count)
{
    const int status = print_result(prints_json ? json_pretty(arena, as_json(arena, job, steps, count))
                                                : as_text(arena, job, steps, count));

    return status == 0 && main_step(steps, count)->diagnosis.state != JOB_FAULTY ? 0 : EXIT_FAILED;
}

static int publish_without_samples(struct arena *arena, uint32_t job, enum job_state state, struct fact summary)
{
    return publish(arena, job, &(struct inspected_step){.diagnosis = {state, .finding.summary = summary}}, 1);
}

static int run_why(char **operands)
{
    static struct job_inspection inspection;
    struct arena *arena = &inspection.run.coordinator.arena;
    struct running_job job;
    struct error error;
    int status = 0;

    if (!find_running_job(arena, operands[0], &job, &error))
        return usage_error("%s", error.text);
    if (job.is_suspended)
        return publish_without_samples(arena, job.id, JOB_SUSPENDED, FACT(JOB_SUSPENDED));
    if (!inspect_job(&inspection, &job, &error))
        status = exit_error(EXIT_STOPPED, "%s", error.text);
    else if (inspection.step_count > 0)
        status = publish(arena, job.id, inspection.steps, inspection.step_count);
    else if (inspection.absent.count > 0)
        status = exit_error(EXIT_STOPPED, "no rank was found, and %s did not answer",
                            hostlist_brief(arena, &inspection.absent));
    else if (job.step != NO_STEP)
        status = usage_error("step %u.%u is not running", job.id, job.step);
    else
        status = publish_without_samples(arena, job.id, JOB_IDLE, FACT(NO_RANKS));
    job_inspection_close(&inspection);
    return status;
}

static const struct command_option options[] = {
    {"json", 0, NULL, "print JSON", .flag = &prints_json},
    {0},
};

const struct subcommand why_command = {
    .name = "why",
    .usage = "why [--json] [JOB[.STEP]]",
    .summary = "Say which rank, link or node a running job is waiting for.",
    .options = options,
    .notes = "\nWithout JOB, it takes the job that it runs in, or else your only running job. The job goes on.\n"
             "Exit status: 0 if the job is making progress, 1 for a finding, 2 for wrong usage, and 69 if the job's\n"
             "nodes could not be asked.\n",
    .max_operands = 1,
    .run = run_why,
};
