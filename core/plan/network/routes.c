/* Two interfaces in one subnet: the kernel sends through the first route, whichever address was meant. */
#include "core/plan/planner.h"

/* Among a node's endpoints in the subnet, the one that has the route. Sets `shared` where there are several. */
static size_t routed_endpoint(const struct inventory *inventory, const struct address *subnet, bool *shared)
{
    size_t routed = NONE;

    for (size_t i = 0; i < inventory->endpoint_count; i++) {
        if (!address_same_subnet(&inventory->endpoints[i].address, subnet))
            continue;
        if (inventory->endpoints[i].shadowed)
            *shared = true;
        else if (routed == NONE)
            routed = i;
    }
    return routed;
}

static const char *describe_routes(struct planner *planner, const struct inventory *inventory,
                                   const struct address *subnet, size_t routed)
{
    struct text others = text_new(planner->arena);

    for (size_t i = 0; i < inventory->endpoint_count; i++)
        if (inventory->endpoints[i].shadowed && address_same_subnet(&inventory->endpoints[i].address, subnet))
            text_item(&others, ",", endpoint_interface(inventory, i)->name);
    return arena_format(planner->arena, "%s  route %s dev %s%s%s", inventory->name, address_subnet(subnet).text,
                        endpoint_interface(inventory, routed)->name, others.length ? " comes before " : "",
                        others.string);
}

static bool check_subnet(struct planner *planner, const struct address *subnet)
{
    bool shared = false;
    const size_t first = routed_endpoint(node_inventory(planner, 0), subnet, &shared);
    struct finding *finding = NULL;

    for (size_t node = 1; first != NONE && node < planner->step->node_count; node++) {
        const struct inventory *inventory = node_inventory(planner, node);
        bool shared_here = shared;
        const size_t routed = routed_endpoint(inventory, subnet, &shared_here);

        if (!shared_here || routed == NONE ||
            planner->targets->endpoints[node][routed].network == planner->targets->endpoints[0][first].network)
            continue;
        if (!finding) {
            finding = add_finding(planner, FINDING_ROUTE_ORDER);
            finding_detail(planner->arena, finding, "%s",
                           describe_routes(planner, node_inventory(planner, 0), subnet, first));
        }
        blame(planner, finding, node);
        finding_detail(planner->arena, finding, "%s", describe_routes(planner, inventory, subnet, routed));
    }
    if (!finding)
        return false;
    finding->headline =
        arena_format(planner->arena, "two interfaces share %s, and its routes are in another order on %s",
                     address_subnet(subnet).text, blamed(planner, finding));
    finding->advice = "give each interface a subnet of its own, or a source-based route";
    return true;
}

void check_routes(struct planner *planner)
{
    const struct inventory *first = node_inventory(planner, 0);

    for (size_t i = 0; i < first->endpoint_count; i++)
        if (planner->targets->endpoints[0][i].network != NONE && !first->endpoints[i].shadowed &&
            check_subnet(planner, &first->endpoints[i].address))
            return;
}
