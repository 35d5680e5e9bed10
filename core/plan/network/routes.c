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

static struct fact route_fact(struct planner *planner, const struct inventory *inventory, const struct address *subnet)
{
    const size_t routed = routed_endpoint(inventory, subnet, &(bool){false});
    struct text others = text_new(planner->arena);

    for (size_t i = 0; i < inventory->endpoint_count; i++)
        if (inventory->endpoints[i].shadowed && address_same_subnet(&inventory->endpoints[i].address, subnet))
            text_item(&others, ",", endpoint_interface(inventory, i)->name);
    return FACT(ROUTE, .node = inventory->name, .subnet = subnet_text(planner, subnet),
                .device = endpoint_interface(inventory, routed)->name, .alternative = others.string);
}

/* Whether one of two nodes has several interfaces in the subnet, and their routes lead to different networks. */
static bool routes_differ(const struct planner *planner, const struct address *subnet, size_t a, size_t b)
{
    bool shared = false;
    const size_t first = routed_endpoint(node_inventory(planner, a), subnet, &shared),
                 second = routed_endpoint(node_inventory(planner, b), subnet, &shared);

    return shared && first != NONE && second != NONE &&
           planner->targets->endpoints[a][first].network != planner->targets->endpoints[b][second].network;
}

/* The first node, unless most nodes differ from it. */
static size_t usual_node(const struct planner *planner, const struct address *subnet)
{
    size_t differing = 0, last = 0;

    for (size_t node = 1; node < planner->step->node_count; node++) {
        if (routes_differ(planner, subnet, 0, node)) {
            differing++;
            last = node;
        }
    }
    return 2 * differing > planner->step->node_count ? last : 0;
}

static bool check_subnet(struct planner *planner, const struct address *subnet)
{
    const size_t usual = usual_node(planner, subnet);
    struct finding *finding = NULL;

    for (size_t node = 0; node < planner->step->node_count; node++) {
        if (!routes_differ(planner, subnet, usual, node))
            continue;
        const struct fact route = route_fact(planner, node_inventory(planner, node), subnet);

        note_node(planner, &finding, FINDING_ROUTE_ORDER, node, FACT(ROUTE_ORDER, .subnet = route.subnet));
        if (finding->detail_count == 0)
            add_detail(planner, finding, route_fact(planner, node_inventory(planner, usual), subnet));
        add_detail(planner, finding, route);
    }
    return finding != NULL;
}

/* Only an interface that jobs would use counts. RDMA picks its port itself, so there it costs nothing. */
static void check_shared_subnets(struct planner *planner)
{
    struct finding *finding = NULL;

    for (size_t node = 0; node < planner->step->node_count; node++) {
        const struct inventory *inventory = node_inventory(planner, node);

        for (size_t i = 0; i < planner->plan.network_count; i++) {
            const struct network *network = &planner->plan.networks[i];
            const struct endpoint *endpoint = &inventory->endpoints[network->endpoints[node]];
            const size_t routed = network->chosen && endpoint->misrouted
                                      ? routed_endpoint(inventory, &endpoint->address, &(bool){false})
                                      : NONE;

            if (routed == NONE)
                continue;
            struct fact fact = FACT(
                SHARED_SUBNET, .node = inventory->name, .device = inventory->interfaces[endpoint->interface].name,
                .alternative = endpoint_interface(inventory, routed)->name,
                .address = host_text(planner, &endpoint->address), .subnet = subnet_text(planner, &endpoint->address));

            note_node(planner, &finding, FINDING_SHARED_SUBNET, node, fact);
            fact.kind = FACT_SOURCE_ROUTE;
            add_detail(planner, finding, fact);
            break;
        }
    }
    if (planner->plan.rdma == CHECK_PASSED)
        limit_by_use(planner, finding, USE_NONE);
}

void check_routes(struct planner *planner)
{
    const struct inventory *first = node_inventory(planner, 0);

    for (size_t i = 0; i < first->endpoint_count; i++)
        if (planner->targets->endpoints[0][i].network != NONE && !first->endpoints[i].shadowed &&
            check_subnet(planner, &first->endpoints[i].address))
            return;
    check_shared_subnets(planner);
}
