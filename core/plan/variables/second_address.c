/*
 * Before release 5, Open MPI connects from an interface's first IPv4 address and to its last, and refuses a connection
 * from any but the last. No parameter selects among an interface's addresses, so the only fix is another interface.
 */
#include "core/plan/variables/library_plan.h"

#include <string.h>

struct addresses {
    size_t first, last; /* endpoints; equal where Open MPI sees only one */
};

/*
 * It reads each address with SIOCGIFADDR, after SIOCGIFINDEX has overwritten the request's address family. So it sees
 * a second address only if that has a label, or if the interface's index happens to equal AF_INET.
 */
static struct addresses visible_addresses(const struct inventory *inventory, size_t interface)
{
    struct addresses found = {NONE, NONE};

    for (size_t i = 0; i < inventory->endpoint_count; i++) {
        const struct endpoint *endpoint = &inventory->endpoints[i];

        if (endpoint->interface != interface || endpoint->address.family != AF_INET)
            continue;
        found.first = SMALLER(found.first, i);
        found.last = endpoint->is_alias || inventory->interfaces[interface].index == AF_INET ? i : found.first;
    }
    return found;
}

/* libmpi.so.40.40 is the first of release 5. The host's library says nothing about a container's. */
static bool has_old_open_mpi(const struct step *step, size_t node)
{
    const char *version = step->nodes[node].resources.host.open_mpi_version;

    return version && !step->binding_options.in_container && strverscmp(version, "40.40") < 0;
}

bool fails_on_second_address(const struct library_plan *library_plan, size_t node, size_t interface)
{
    if (!library_plan->library->mistakes_second_address || !has_old_open_mpi(library_plan->planner->step, node))
        return false;
    const struct addresses addresses = visible_addresses(node_inventory(library_plan->planner, node), interface);

    return addresses.first != addresses.last;
}

static bool is_selected(const struct library_plan *library_plan, const struct network *network, size_t node)
{
    const struct node_view *view = &library_plan->nodes[node];

    return view->role != ROLE_IDLE &&
           view->selection.interfaces[network_interface(library_plan->planner, network, node)];
}

/* The address that the node's peers would be given on a network, if it is a second one; else NONE. */
static size_t second_address(const struct library_plan *library_plan, const struct network *network, size_t node)
{
    const size_t interface = network_interface(library_plan->planner, network, node);

    if (!network->passed || network->family != AF_INET || library_plan->family == AF_INET6 ||
        !is_selected(library_plan, network, node) || !fails_on_second_address(library_plan, node, interface))
        return NONE;
    return visible_addresses(node_inventory(library_plan->planner, node), interface).last;
}

/* What second addresses do to one network. */
struct effect {
    size_t nodes;
    bool is_unreachable; /* one of those addresses */
};

static struct effect find_effect(const struct library_plan *library_plan, const struct network *network)
{
    struct effect effect = {0};

    for (size_t node = 0; node < library_plan->planner->step->node_count; node++) {
        const size_t last = second_address(library_plan, network, node);

        effect.nodes += last != NONE;
        effect.is_unreachable |= last != NONE && !endpoint_was_reached(library_plan->planner, node, last) &&
                                 !is_untested(&library_plan->planner->targets->endpoints[node][last]);
    }
    return effect;
}

/* Both ends must avoid such a network: a node that does rejects the connections of a peer that does not. */
bool leads_to_second_address(const struct library_plan *library_plan, size_t node, size_t interface)
{
    const struct plan *plan = &library_plan->planner->plan;

    for (size_t i = 0; library_plan->library->mistakes_second_address && i < plan->network_count; i++) {
        enum presence *known = &library_plan->second_addresses[i];

        if (!plan->networks[i].passed ||
            network_interface(library_plan->planner, &plan->networks[i], node) != interface)
            continue;
        if (*known == PRESENCE_UNKNOWN)
            *known = find_effect(library_plan, &plan->networks[i]).nodes > 0 ? PRESENT : ABSENT;
        if (*known == PRESENT)
            return true;
    }
    return false;
}

static struct finding *describe(const struct library_plan *library_plan, const struct network *network)
{
    struct planner *planner = library_plan->planner;
    struct finding *finding = NULL;

    for (size_t node = 0; node < planner->step->node_count; node++) {
        const struct inventory *inventory = node_inventory(planner, node);
        const size_t last = second_address(library_plan, network, node);

        if (last == NONE)
            continue;
        const size_t first = visible_addresses(inventory, inventory->endpoints[last].interface).first;
        struct fact fact = FACT(SECOND_ADDRESS, .node = inventory->name, .name = library_plan->library->name,
                                .device = endpoint_interface(inventory, last)->name,
                                .found = host_text(planner, &inventory->endpoints[first].address),
                                .address = host_text(planner, &inventory->endpoints[last].address));

        note_node(planner, &finding, FINDING_SECOND_ADDRESS, node, fact);
        fact.kind = FACT_HAS_ADDRESSES;
        add_detail(planner, finding, fact);
    }
    return finding;
}

static bool uses_mpi(const struct planner *planner)
{
    for (size_t node = 0; node < planner->step->node_count; node++)
        if (program_uses_mpi(node_program(planner, node)))
            return true;
    return planner->step->is_check;
}

bool check_second_addresses(const struct library_plan *library_plan)
{
    struct planner *planner = library_plan->planner;
    const struct step *step = planner->step;
    const bool has_way_out =
        library_plan->chosen.count > 0 && is_selected(library_plan, library_plan->chosen.networks[0], 0);
    const bool is_avoided = has_way_out && library_plan->nodes[0].role != ROLE_INCLUSION;
    const struct network *shown = NULL;
    bool is_unreachable = false, is_certain = !has_way_out && !step->is_check;

    for (size_t i = 0; library_plan->library->mistakes_second_address && i < planner->plan.network_count; i++) {
        const struct network *network = &planner->plan.networks[i];
        const struct effect effect = find_effect(library_plan, network);

        if (effect.nodes == 0 || (is_avoided && !network->chosen))
            continue;
        shown = shown ? shown : network;
        is_unreachable |= effect.is_unreachable;
        /* A node with one address can still reach one with two, if it happens to connect first. */
        is_certain &= effect.is_unreachable || effect.nodes == step->node_count;
    }
    if (!shown)
        return false;
    struct finding *finding = describe(library_plan, shown);

    finding->provisional = is_unreachable;
    if (is_avoided)
        finding->summary.alternative = interface_names(planner, &library_plan->chosen, 0);
    /* A second address that works is common, and harms nothing but Open MPI over TCP. */
    if (planner->plan.rdma == CHECK_PASSED || !(is_unreachable || uses_mpi(planner)))
        limit_by_use(planner, finding, USE_NONE);
    if (!is_certain || step_may_set(planner, "OMPI_MCA_pml") || step_may_set(planner, "OMPI_MCA_btl"))
        limit_by_use(planner, finding, USE_POSSIBLE);
    return library_plan->chosen.count == 0;
}
