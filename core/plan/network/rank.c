/* Which networks passed their probes, and which of those are the best. */
#include "core/plan/planner.h"

size_t network_interface(const struct planner *planner, const struct network *network, size_t node)
{
    return node_inventory(planner, node)->endpoints[network->endpoints[node]].interface;
}

static uint32_t slower_of(uint32_t known, uint32_t other)
{
    return known == 0 || (other != 0 && other < known) ? other : known;
}

/* Each node measures the link to the next one. */
const struct rate *rate_into(const struct planner *planner, const struct network *network, size_t node)
{
    const struct step *step = planner->step;
    const struct probe_results *timed = &step->nodes[(node + step->node_count - 1) % step->node_count].probe_results;

    for (size_t i = 0; i < timed->rate_count; i++)
        if (timed->rates[i].interface == network_interface(planner, network, node))
            return &timed->rates[i];
    return NULL;
}

static void add_link(const struct planner *planner, struct network *network, size_t node)
{
    const struct step *step = planner->step;
    const struct inventory *inventory = node_inventory(planner, node);
    const size_t endpoint = network->endpoints[node];
    const struct rate *rate = rate_into(planner, network, node);

    network->passed &= endpoint_passed(planner, node, endpoint, PATH_ROUTED);
    network->passed_somewhere |= endpoint_was_reached(planner, node, endpoint);
    network->passed_bound &= endpoint_passed(planner, node, endpoint, PATH_BOUND);
    network->speed = slower_of(network->speed, endpoint_interface(inventory, endpoint)->speed);
    network->wanted |= lists_endpoint(&step->options.nets, inventory, endpoint);
    network->preferred |= lists_endpoint(&step->options.preferred, inventory, endpoint);
    if (rate) {
        network->rate = slower_of(network->rate, rate->mbps);
        network->top_rate = LARGER(network->top_rate, rate->mbps);
        network->lagged |= rate->slow;
        network->lossy |= rate->loss_percent > 0;
    }
    if (!address_within(&inventory->endpoints[endpoint].address,
                        &node_inventory(planner, 0)->endpoints[network->endpoints[0]].address))
        network->subnet = "routed";
}

/*
 * Interfaces of one name look like a routed network, also where each is a cable to a neighbour. There, a subnet that
 * only some nodes have ends at an interface outside the network.
 */
static bool is_direct_links(const struct planner *planner, const size_t *endpoints)
{
    enum { MAX_CABLED_NODES = 64 };
    const size_t count = planner->step->node_count;

    for (size_t node = 0; count <= MAX_CABLED_NODES && node < count; node++) {
        const struct address *subnet = &node_inventory(planner, node)->endpoints[endpoints[node]].address;
        size_t holders = 0, members = 0;

        for (size_t peer = 0; peer < count; peer++) {
            holders += inventory_is_on_subnet(node_inventory(planner, peer), subnet);
            members += address_within(&node_inventory(planner, peer)->endpoints[endpoints[peer]].address, subnet);
        }
        if (members < holders && holders < count)
            return true;
    }
    return false;
}

static const struct network *add_network(struct planner *planner, const size_t *endpoints)
{
    const struct inventory *first = node_inventory(planner, 0);
    const struct address *address = &first->endpoints[endpoints[0]].address;
    struct network *network = ARENA_PUSH(planner->arena, planner->plan.networks, planner->plan.network_count);

    *network = (struct network){
        .endpoints = endpoints,
        .name = endpoint_interface(first, endpoints[0])->name,
        .subnet = subnet_text(planner, address),
        .family = address->family,
        .passed = true,
        .passed_bound = true,
        .wanted = planner->step->options.nets.count == 0,
        .remark = "failed",
    };
    for (size_t node = 0; node < planner->step->node_count; node++)
        add_link(planner, network, node);
    network->is_direct_links = !network->passed && is_direct_links(planner, endpoints);
    return network;
}

/* Each node's fastest address that all its peers reached, or NULL if some node has none. */
static const size_t *find_mixed_network(struct planner *planner, uint8_t family, bool only_unmatched)
{
    size_t *endpoints = ARENA_NEW(planner->arena, size_t, planner->step->node_count);

    for (size_t node = 0; node < planner->step->node_count; node++) {
        const struct inventory *inventory = node_inventory(planner, node);
        size_t best = NONE;

        for (size_t i = 0; i < inventory->endpoint_count; i++)
            if (inventory->endpoints[i].address.family == family && endpoint_passed(planner, node, i, PATH_ROUTED) &&
                (!only_unmatched || planner->targets->endpoints[node][i].network == NONE) &&
                (best == NONE || endpoint_interface(inventory, i)->speed > endpoint_interface(inventory, best)->speed))
                best = i;
        if (best == NONE)
            return NULL;
        endpoints[node] = best;
    }
    return endpoints;
}

/* Addresses with neither a subnet nor a name in common still make a network, if the probes say so. */
void evaluate_networks(struct planner *planner)
{
    static const uint8_t families[] = {AF_INET, AF_INET6};
    bool any_passed = false;

    for (size_t i = 0; i < planner->targets->network_count; i++)
        any_passed |= add_network(planner, planner->targets->networks[i])->passed;
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        const size_t *mixed = find_mixed_network(planner, families[i], any_passed);

        if (mixed)
            add_network(planner, mixed);
    }
}

/* A low rate that no repeated transfer confirmed is only a busy node's. */
bool network_measured_slower(const struct network *network, const struct network *than)
{
    return network->lagged && network->rate <= (than->lagged ? than->rate : than->top_rate) / RATE_GAP;
}

/* Link speeds decide, unless a measurement contradicts them. */
bool network_carries_less(const struct network *network, const struct network *than)
{
    if (network->speed != 0 && network->speed < than->speed)
        return !network_measured_slower(than, network);
    return network_measured_slower(network, than);
}

/* The site's preference outranks any speed. A network that loses packets may still beat a far slower one. */
bool network_is_slower(const struct network *network, const struct network *than)
{
    if (network->preferred != than->preferred)
        return than->preferred;
    return network_carries_less(network, than) ||
           (network->lossy && !than->lossy && !network_carries_less(than, network));
}

bool set_has_interface(const struct planner *planner, const struct network_set *set, size_t node, size_t interface)
{
    for (size_t i = 0; i < set->count; i++)
        if (network_interface(planner, set->networks[i], node) == interface)
            return true;
    return false;
}

static bool is_slower_than_any(const struct network *network, const struct network_set *candidates)
{
    for (size_t i = 0; i < candidates->count; i++)
        if (network_is_slower(network, candidates->networks[i]))
            return true;
    return false;
}

bool shares_interface(const struct planner *planner, const struct network_set *set, const struct network *network)
{
    for (size_t node = 0; node < planner->step->node_count; node++)
        if (set_has_interface(planner, set, node, network_interface(planner, network, node)))
            return true;
    return false;
}

/* A library that takes one interface gets the first. Among equals, only the name says which one is meant for data. */
static void put_fabric_first(struct network_set *set)
{
    for (size_t i = 0; i < set->count; i++) {
        struct network *network = set->networks[i];

        if (looks_like_fabric(network->name)) {
            set->networks[i] = set->networks[0];
            set->networks[0] = network;
            return;
        }
    }
}

/* All of the fastest networks are kept, so that libraries that stripe lose nothing. An interface counts once, IPv4
 * first. */
struct network_set best_networks(struct planner *planner, const struct network_set *candidates)
{
    static const uint8_t families[] = {AF_INET, AF_INET6};
    struct network_set best = {0};

    for (size_t f = 0; f < COUNT_OF(families); f++) {
        for (size_t i = 0; i < candidates->count; i++) {
            struct network *network = candidates->networks[i];

            if (network->family == families[f] && !is_slower_than_any(network, candidates) &&
                !shares_interface(planner, &best, network))
                *ARENA_PUSH(planner->arena, best.networks, best.count) = network;
        }
    }
    /* Link speeds and measured rates can contradict each other in a circle. */
    if (best.count == 0 && candidates->count > 0)
        *ARENA_PUSH(planner->arena, best.networks, best.count) = candidates->networks[0];
    put_fabric_first(&best);
    return best;
}

const char *interface_names(struct planner *planner, const struct network_set *set, size_t node)
{
    struct text names = text_new(planner->arena);

    for (size_t i = 0; i < set->count; i++)
        text_item(&names, ",",
                  endpoint_interface(node_inventory(planner, node), set->networks[i]->endpoints[node])->name);
    return names.string;
}
