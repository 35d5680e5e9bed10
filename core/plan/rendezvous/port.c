/* Whether the rendezvous port is free on the server, and open to the other nodes. */
#include "core/plan/rendezvous/rendezvous.h"

static bool is_blocked(const struct planner *planner, size_t node, size_t endpoint)
{
    return endpoint != NONE && endpoint_passed(planner, node, endpoint, PATH_ROUTED) &&
           !endpoint_passed(planner, node, endpoint, PATH_MASTER);
}

uint16_t working_port(struct rendezvous_plan *plan, size_t node, size_t endpoint)
{
    enum { BLOCKED_PORT_TIMEOUT_MS = 300 };
    const struct inventory *inventory = node_inventory(plan->planner, node);

    if (inventory->master_port && !is_blocked(plan->planner, node, endpoint))
        return inventory->master_port;
    /* Behind a firewall, only the probes' own port is known to be open. */
    extend_wait(plan->planner, BLOCKED_PORT_TIMEOUT_MS);
    return inventory->probe_port;
}

static void check_node(struct rendezvous_plan *plan, size_t node)
{
    struct planner *planner = plan->planner;
    const struct inventory *inventory = node_inventory(planner, node);
    const struct rendezvous *own = &inventory->rendezvous;
    const size_t endpoint = node != plan->server          ? NONE
                            : plan->replaces_address      ? plan->network->endpoints[node]
                            : !own->host && plan->network ? plan->network->endpoints[node]
                                                          : plan->endpoint;
    const bool blocked =
        own->port_number && inventory->master_port == own->port_number && is_blocked(planner, node, endpoint);
    /* Without ranks, a launcher that cannot open the port connects to whatever has it. */
    const bool may_share = own->server == SERVER_AT_ADDRESS;

    if (own->port.is_settable && own->port.name && node == plan->server) {
        plan->replaces_port = blocked || inventory->master_port_taken || own->port_number == 0;
        return;
    }
    if (!blocked && (!inventory->master_port_taken || (may_share && (!plan->is_complete || own->max_size == 1))))
        return;
    const bool is_offered = planner->step->options.torch && streq(own->port.name, "MASTER_PORT");
    const bool may_work = !blocked && (may_share || (own->max_size == 1 && own->port.is_default));

    add_fault(plan,
              (struct rendezvous_fault){blocked ? FINDING_MASTER_UNREACHABLE : FINDING_MASTER_PORT_TAKEN,
                                        {blocked ? FACT_MASTER_PORT_BLOCKED : FACT_MASTER_PORT_TAKEN,
                                         .port = own->port_number, .alternative = is_offered ? own->port.name : NULL},
                                        blocked ? endpoint_failure(planner, node, endpoint, PATH_MASTER) : FACT(NONE),
                                        &own->port,
                                        node,
                                        may_work ? USE_POSSIBLE : USE_CERTAIN,
                                        blocked});
}

void check_port(struct rendezvous_plan *plan)
{
    for (size_t node = 0; node < plan->planner->step->node_count; node++)
        if (node == plan->server || plan->first->max_size == 1)
            check_node(plan, node);
}
