/* Chooses the RDMA rails. What was not tested is left as it is: a TCP result says nothing about RDMA. */
#include "core/plan/rdma/fabric.h"

static struct fact why_untested(const struct planner *planner)
{
    const struct rdma_targets *targets = &planner->targets->rails;

    if (targets->untested)
        return FACT(RDMA_UNTESTED, .node = node_name(planner, targets->untested_node), .error.text = targets->untested);
    for (size_t node = 0; node < planner->step->node_count; node++) {
        const struct probe_results *results = &planner->step->nodes[node].probe_results;

        for (size_t i = 0; i < results->rdma_outcome_count; i++)
            if (results->rdma_outcomes[i].result == RDMA_UNTESTED &&
                results->rdma_outcomes[i].node < planner->step->node_count)
                return FACT(RDMA_CALL_FAILED, .node = node_name(planner, node),
                            .peer = node_name(planner, results->rdma_outcomes[i].node),
                            .error = results->rdma_outcomes[i].error);
    }
    return FACT(RDMA_CALL_FAILED);
}

static void explain_untested(struct planner *planner)
{
    struct finding *lacking = NULL;

    for (size_t node = 0; node < planner->step->node_count; node++)
        if (node_inventory(planner, node)->rdma.lacks_verbs && !planner->targets->rails.foreign)
            note_node(planner, &lacking, FINDING_NO_VERBS, node, FACT(NO_VERBS));
    if (!lacking)
        add_finding(planner, FINDING_RDMA_UNTESTED, why_untested(planner));
    planner->plan.rdma = CHECK_NOT_TESTED;
}

static bool has_active_port(const struct rdma_targets *targets)
{
    for (size_t i = 0; i < targets->position_count; i++)
        if (targets->positions[i].active > 0)
            return true;
    return false;
}

/* Probes of ports that the job would not get, such as those for management, need not finish. */
static bool has_pending_probe(const struct planner *planner, const struct rail_set *set)
{
    const bool needs_standby = planner->step->is_check || set->count == 0 ||
                               position_of_port(planner, 0, set->rails[0]->ends[0].port)->standby;

    for (size_t node = 0; node < planner->step->node_count; node++) {
        const struct probe_results *results = &planner->step->nodes[node].probe_results;

        for (const struct rdma_outcome *seen = results->rdma_outcomes;
             seen < results->rdma_outcomes + results->rdma_outcome_count; seen++)
            if (seen->pending && outcome_is_valid(planner, node, seen) &&
                (needs_standby || !position_of_port(planner, node, seen->from.port)->standby))
                return true;
    }
    return false;
}

static void plan_verbs(struct planner *planner)
{
    struct plan *plan = &planner->plan;
    bool any_passed = false;

    find_rails(planner);
    find_fabrics(planner);

    const struct rail_set set = choose_rails(planner, false);
    for (size_t i = 0; i < set.count; i++)
        any_passed |= set.rails[i]->passed;
    plan->awaits_rdma |= has_pending_probe(planner, &set);
    check_rdma_links(planner, &set);
    if (planner->targets->rails.untested || (set.count > 0 && !any_passed)) {
        explain_untested(planner);
        return;
    }
    for (size_t i = 0; i < plan->rail_count; i++) {
        plan->rails[i].chosen = set.verdicts[i] == RAIL_USED;
        plan->rails[i].remark = verdict_text(set.verdicts[i]);
    }
    plan->rdma = set.count > 0 ? CHECK_PASSED : CHECK_FAILED;
    explain_lost_rails(planner, &set);
    set_rdma_variables(planner, &set);
}

void plan_fabric(struct planner *planner)
{
    const struct rdma_targets *targets = &planner->targets->rails;

    plan_libfabric(planner);
    if (!targets->foreign && has_active_port(targets))
        plan_verbs(planner);
    else if (targets->untested && planner->plan.libfabric == CHECK_ABSENT)
        explain_untested(planner);
    else if (targets->untested)
        planner->plan.rdma = CHECK_NOT_TESTED;
}
