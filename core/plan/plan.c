#include "core/plan/planner.h"

static struct network_set choose_networks(struct planner *planner)
{
    const struct plan *plan = &planner->plan;
    struct network_set candidates = {0};

    for (struct network *network = plan->networks; network < plan->networks + plan->network_count; network++)
        if (network->passed && network->wanted)
            *ARENA_PUSH(planner->arena, candidates.networks, candidates.count) = network;
    return best_networks(planner, &candidates);
}

struct network_set plan_networks(struct planner *planner)
{
    evaluate_networks(planner);

    const struct network_set chosen = choose_networks(planner);
    if (chosen.count == 0) {
        explain_no_network(planner);
    } else {
        explain_choice(planner, &chosen);
        plan_fabric(planner);
        set_interface_variables(planner);
    }
    check_routes(planner);
    return chosen;
}

/* A certain stop does not wait for the probes, so what rests on an unanswered one is not confirmed. */
static void drop_provisional_findings(struct plan *plan)
{
    size_t kept = 0;

    for (size_t i = 0; i < plan->finding_count; i++)
        if (!plan->findings[i]->provisional)
            plan->findings[kept++] = plan->findings[i];
    plan->finding_count = kept;
}

/* Before a stop, the probes get their full timeout, unless no probe result can change the outcome. */
static void set_wait(struct planner *planner)
{
    enum { WARNING_TIMEOUT_MS = 300 };
    const enum mode mode = planner->step->options.mode;

    for (size_t i = 0; i < planner->plan.finding_count; i++) {
        const struct finding *finding = planner->plan.findings[i];
        const bool stops = mode_stops_on(mode, finding->severity);

        if (stops && !finding->provisional) {
            planner->plan.wait_ms = 0;
            drop_provisional_findings(&planner->plan);
            return;
        }
        if (finding->provisional && finding->severity == SEVERITY_WARNING)
            extend_wait(planner, WARNING_TIMEOUT_MS);
        if (finding->provisional && (stops || finding->severity == SEVERITY_ERROR))
            extend_wait(planner, planner->step->timeout_ms);
    }
}

struct plan make_plan(struct arena *arena, const struct step *step, const struct targets *targets)
{
    struct planner planner = {.arena = arena, .step = step, .targets = targets};
    struct network_set chosen = {0};

    planner.plan.variables = ARENA_NEW(arena, struct node_variables, step->node_count);
    count_failures(&planner);
    if (is_within_limits(&planner) && !targets->one_host)
        chosen = plan_networks(&planner);
    plan_job_networks(&planner);
    plan_rendezvous(&planner, &chosen);
    plan_hccl(&planner, &chosen);
    plan_profile(&planner);
    run_checks(&planner);
    plan_placement(&planner, &chosen);
    leave_unread_libraries(&planner);
    limit_variables(&planner);
    set_wait(&planner);
    plan_conclude(&planner.plan, step->options.mode);
    return planner.plan;
}
