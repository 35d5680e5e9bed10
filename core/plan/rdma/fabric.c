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

static bool has_active_port(const struct rdma_inventory *rdma)
{
    for (size_t i = 0; i < rdma->port_count; i++)
        if (port_is_active(&rdma->ports[i]))
            return true;
    return false;
}

void plan_fabric(struct planner *planner)
{
    const struct rdma_targets *targets = &planner->targets->rails;
    bool any_passed = false;

    if (targets->foreign || !has_active_port(&node_inventory(planner, targets->reference)->rdma)) {
        if (targets->untested)
            explain_untested(planner);
        return;
    }
    find_rails(planner);

    const struct rail_set set = best_rails(planner, false);
    for (size_t i = 0; i < set.count; i++)
        any_passed |= set.rails[i]->passed;
    check_rdma_links(planner, &set);
    if (targets->untested || (set.count > 0 && !any_passed)) {
        explain_untested(planner);
        return;
    }
    for (size_t i = 0; i < set.count; i++)
        set.rails[i]->chosen = true;
    planner->plan.rdma = set.count > 0 ? CHECK_PASSED : CHECK_FAILED;
    explain_lost_rails(planner, &set);
    set_rdma_variables(planner, &set);
}
