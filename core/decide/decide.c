#include "core/decide/decision.h"

static struct class choose_networks(struct decision *decision)
{
    const struct plan *plan = &decision->plan;
    struct class candidates = {0};

    for (struct network *network = plan->networks; network < plan->networks + plan->network_count; network++)
        if (network->proven && network->wanted)
            *ARENA_PUSH(decision->arena, candidates.networks, candidates.count) = network;
    return best_class(decision, &candidates);
}

static struct class plan_networks(struct decision *decision)
{
    weigh_evidence(decision);
    judge_networks(decision);

    const struct class chosen = choose_networks(decision);
    if (chosen.count == 0) {
        explain_no_network(decision);
    } else {
        explain_choice(decision, &chosen);
        plan_fabric(decision);
        steer_libraries(decision);
    }
    check_routes(decision);
    return chosen;
}

/* A stop needs evidence that has had its full time, unless it rests on something that no probe can change. */
static void weigh_patience(struct decision *decision)
{
    const enum mode mode = decision->step->options.mode;

    for (size_t i = 0; i < decision->plan.finding_count; i++) {
        const struct finding *finding = decision->plan.findings[i];
        const bool stops = mode_stops_on(mode, finding->severity);

        if (stops && !finding->provisional) {
            decision->plan.patience_ms = 0;
            return;
        }
        if (finding->provisional && (stops || finding->severity == SEVERITY_ERROR))
            be_patient(decision, decision->step->timeout_ms);
    }
}

struct plan decide(struct arena *arena, const struct step *step, const struct map *map)
{
    struct decision decision = {.arena = arena, .step = step, .map = map};
    struct class chosen = {0};

    decision.plan.variables = ARENA_NEW(arena, struct node_variables, step->node_count);
    if (!map->one_host)
        chosen = plan_networks(&decision);
    if (step->options.torch)
        plan_torch(&decision, &chosen);
    plan_hccl(&decision, &chosen);
    plan_profile(&decision);
    run_checks(&decision);
    plan_placement(&decision, &chosen);
    weigh_patience(&decision);
    plan_conclude(&decision.plan, step->options.mode);
    return decision.plan;
}
