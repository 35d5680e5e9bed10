#include "core/plan/plan.h"

struct finding *plan_add_finding(struct arena *arena, const struct options *options, struct plan *plan,
                                 enum finding_kind kind)
{
    struct finding *finding = ARENA_NEW(arena, struct finding, 1);

    *finding = (struct finding){.kind = kind, .severity = options_severity(options, kind)};
    if (!options->ignored[kind])
        *ARENA_PUSH(arena, plan->findings, plan->finding_count) = finding;
    return finding;
}

/* By insertion, because it keeps the order among equals. */
static void sort_findings(struct plan *plan)
{
    for (size_t i = 1; i < plan->finding_count; i++) {
        struct finding *finding = plan->findings[i];
        size_t at = i;

        for (; at > 0 && plan->findings[at - 1]->severity < finding->severity; at--)
            plan->findings[at] = plan->findings[at - 1];
        plan->findings[at] = finding;
    }
}

void plan_conclude(struct plan *plan, enum mode mode)
{
    sort_findings(plan);
    for (size_t i = 0; i < plan->finding_count; i++)
        plan->findings[i]->is_observed = mode == MODE_OBSERVE;
    if (plan->finding_count > 0 && mode_stops_on(mode, plan->findings[0]->severity))
        plan->outcome = OUTCOME_STOP;
    else
        plan->outcome = mode == MODE_OBSERVE || !plan->variables ? OUTCOME_UNCHANGED : OUTCOME_PLAN;
}

struct plan plan_unchecked(struct arena *arena, const struct options *options, const char *cause, struct strings nodes,
                           bool is_own_error)
{
    struct plan plan = {0};
    struct finding *finding = plan_add_finding(arena, options, &plan, FINDING_NOT_CHECKED);

    finding->summary = FACT(FAILURE, .error.text = arena_copy(arena, cause));
    finding->nodes = nodes;
    finding->is_own_error = is_own_error;
    plan_conclude(&plan, options->mode);
    return plan;
}
