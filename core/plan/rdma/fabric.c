/* Chooses the RDMA rails. What was not tested is left as it is: TCP never vouches for RDMA. */
#include "core/plan/rdma/fabric.h"

static void explain_untested(struct planner *planner, const char *why, size_t first)
{
    struct finding *lacking = NULL;

    for (size_t node = 0; node < planner->step->node_count; node++)
        if (node_inventory(planner, node)->rdma.lacks_verbs && !planner->targets->rails.foreign)
            note_node(planner, &lacking, FINDING_NO_VERBS, node);
    if (lacking) {
        lacking->headline =
            arena_format(planner->arena, "libibverbs is missing on %s, so its RDMA devices were not tested",
                         blamed(planner, lacking));
        lacking->advice = "ask the administrator to install rdma-core";
    } else {
        add_finding(planner, FINDING_RDMA_UNTESTED)->headline = arena_format(
            planner->arena, "the fabric was not tested: on %s, %s", node_inventory(planner, first)->name, why);
    }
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
            explain_untested(planner, targets->untested, targets->untested_node);
        return;
    }
    find_rails(planner);

    const struct rail_set set = best_rails(planner, false);
    for (size_t i = 0; i < set.count; i++)
        any_passed |= set.rails[i]->passed;
    check_rdma_links(planner, &set);
    if (targets->untested || (set.count > 0 && !any_passed)) {
        explain_untested(planner, targets->untested ? targets->untested : "or on a peer, a driver call failed or hung",
                         targets->untested_node);
        return;
    }
    for (size_t i = 0; i < set.count; i++)
        set.rails[i]->chosen = true;
    planner->plan.rdma = set.count > 0 ? CHECK_PASSED : CHECK_FAILED;
    explain_lost_rails(planner, &set);
    set_rdma_variables(planner, &set);
}
