/* Chooses the RDMA rails. What was not tested is left as it is: TCP never vouches for RDMA. */
#include "core/decide/rdma/fabric.h"

static void explain_untested(struct decision *decision, const char *why, size_t first)
{
    struct finding *lacking = NULL;

    for (size_t node = 0; node < decision->step->node_count; node++)
        if (node_survey(decision, node)->rdma.lacks_verbs && !decision->map->rails.foreign)
            note_node(decision, &lacking, FINDING_NO_VERBS, node);
    if (lacking) {
        lacking->headline =
            arena_format(decision->arena, "libibverbs is missing on %s, so its RDMA devices were not tested",
                         blamed(decision, lacking));
        lacking->advice = "ask the administrator to install rdma-core";
    } else {
        add_finding(decision, FINDING_RDMA_UNTESTED)->headline = arena_format(
            decision->arena, "the fabric was not tested: on %s, %s", node_survey(decision, first)->name, why);
    }
    decision->plan.rdma = CHECK_NOT_TESTED;
}

static bool has_active_port(const struct rdma_survey *rdma)
{
    for (size_t i = 0; i < rdma->port_count; i++)
        if (port_is_active(&rdma->ports[i]))
            return true;
    return false;
}

void plan_fabric(struct decision *decision)
{
    const struct rail_map *map = &decision->map->rails;
    bool any_proven = false;

    if (map->foreign || !has_active_port(&node_survey(decision, map->reference)->rdma)) {
        if (map->untested)
            explain_untested(decision, map->untested, map->untested_node);
        return;
    }
    find_rails(decision);

    const struct rail_class class = best_rails(decision, false);
    for (size_t i = 0; i < class.count; i++)
        any_proven |= class.rails[i]->proven;
    check_links(decision, &class);
    if (map->untested || (class.count > 0 && !any_proven)) {
        explain_untested(decision, map->untested ? map->untested : "or on a peer, a driver call failed or hung",
                         map->untested_node);
        return;
    }
    for (size_t i = 0; i < class.count; i++)
        class.rails[i]->chosen = true;
    decision->plan.rdma = class.count > 0 ? CHECK_PASSED : CHECK_FAILED;
    explain_lost_rails(decision, &class);
    steer_rdma(decision, &class);
}
