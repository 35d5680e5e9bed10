/* The variables of the `torch` option. Each task adds its own rank when it applies the plan. */
#include "core/plan/rendezvous/rendezvous.h"

#include "core/plan/checks/checks.h"

static const char *number(struct planner *planner, size_t value)
{
    return arena_format(planner->arena, "%zu", value);
}

static void check_fixed_rank(struct planner *planner)
{
    const struct setting *rank = inventory_setting(node_inventory(planner, 0), "RANK");

    if (rank && (planner->step->node_count > 1 || planner->step->nodes[0].tasks > 1))
        add_finding(planner, FINDING_FIXED_RANK, FACT(FIXED_RANK, .setting = rank));
}

static void offer_to_torchrun(struct rendezvous_plan *plan, size_t node, const char *host, const char *port)
{
    static const char *const reason = "for torchrun, with one task a node";
    struct planner *planner = plan->planner;
    const struct rendezvous *own = node_rendezvous(plan, node);
    const uint32_t gpus = planner->step->nodes[node].resources.gpus;
    struct address address;

    if (gpus > 0)
        offer_variable(planner, node, "PET_NPROC_PER_NODE", number(planner, gpus), "one for each GPU");
    /* As with --standalone, which would wait for the other nodes in vain. */
    if (own->is_launcher && own->max_size > 0 && own->max_size < planner->step->node_count)
        return;
    offer_variable(planner, node, "PET_NNODES", number(planner, planner->step->node_count), reason);
    offer_variable(planner, node, "PET_NODE_RANK", number(planner, node), reason);
    offer_variable(planner, node, "PET_MASTER_ADDR", bracketed(plan, host), reason);
    offer_variable(planner, node, "PET_MASTER_PORT", port, reason);
    if (node == 0 && plan->network && !(own->server == SERVER_AT_ADDRESS && own->host) &&
        address_parse(host, &address) && inventory_find_endpoint(node_inventory(planner, 0), &address) != NONE &&
        !address_equal(&address, &node_inventory(planner, 0)->own_name))
        offer_variable(planner, node, "PET_RDZV_CONF", "is_host=1", "torchrun would not know MASTER_ADDR as its own");
}

void set_torch_variables(struct rendezvous_plan *plan)
{
    struct planner *planner = plan->planner;
    const struct step *step = planner->step;
    const char *host = inventory_value(node_inventory(planner, 0), "MASTER_ADDR");
    const char *port = inventory_value(node_inventory(planner, 0), "MASTER_PORT");
    const size_t endpoint = host && plan->server == 0 ? plan->endpoint
                            : plan->network           ? plan->network->endpoints[0]
                                                      : NONE;
    const bool one_task_a_node = world_size(step) == step->node_count;

    if (!host)
        host = planner->targets->one_host ? "127.0.0.1" : working_address(plan, 0);
    if (!port)
        port = number(planner, working_port(plan, 0, endpoint));
    planner->plan.torch = true;
    for (size_t node = 0; node < step->node_count; node++)
        planner->plan.torch &= !node_rendezvous(plan, node)->exports_ranks;
    check_fixed_rank(planner);
    for (size_t node = 0; node < step->node_count; node++) {
        if (planner->plan.torch) {
            offer_variable(planner, node, "MASTER_ADDR", host, "a reachable address of the first node");
            offer_variable(planner, node, "MASTER_PORT", port, "free on the first node");
        }
        if (one_task_a_node)
            offer_to_torchrun(plan, node, host, port);
        if (!plan->names_fail)
            continue;
        offer_variable(planner, node, "PET_LOCAL_ADDR", working_address(plan, node), "a host name fails");
        offer_variable(planner, node, "JAX_COORDINATOR_ADDRESS",
                       arena_format(planner->arena, "%s:%s", bracketed(plan, host), port), "a host name fails");
    }
}
