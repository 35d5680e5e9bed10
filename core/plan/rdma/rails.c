/* Builds the rails from the probe results: a port on each node, such that every probed pair of them is connected. */
#include "core/plan/rdma/fabric.h"

#include "core/libraries/library.h"

const struct rdma_port *rail_port(const struct planner *planner, const struct rail *rail, size_t node)
{
    return &node_inventory(planner, node)->rdma.ports[rail->ends[node].port];
}

const struct rail *rail_of_port(const struct planner *planner, size_t node, size_t port)
{
    for (size_t i = 0; i < planner->plan.rail_count; i++)
        if (planner->plan.rails[i].ends[node].port == port)
            return &planner->plan.rails[i];
    return NULL;
}

const char *port_name(struct planner *planner, const struct rdma_port *port)
{
    return arena_format(planner->arena, "%s:%u", port->device, port->number);
}

static bool same_end(struct rdma_end a, struct rdma_end b)
{
    return a.port == b.port && a.gid == b.gid;
}

/* `low` is the node that ran the probe. An expected pair has passed unless it has an outcome. */
static enum rdma_result result_between(const struct planner *planner, size_t low, struct rdma_end from, size_t high,
                                       struct rdma_end to)
{
    const struct probe_results *results = &planner->step->nodes[low].probe_results;
    const struct port_target *a = &planner->targets->rails.ports[low][from.port],
                             *b = &planner->targets->rails.ports[high][to.port];

    for (const struct rdma_outcome *seen = results->rdma_outcomes;
         seen < results->rdma_outcomes + results->rdma_outcome_count; seen++)
        if (seen->node == high && same_end(seen->from, from) && same_end(seen->to, to))
            return seen->result;
    return a->rail != 0 && a->rail == b->rail && a->own_gid == from.gid && b->own_gid == to.gid ? RDMA_PASSED
                                                                                                : RDMA_SILENT;
}

/* The worst result between a candidate and the rail's ends on the nodes before it. */
static enum rdma_result result_so_far(const struct planner *planner, const struct rdma_end *ends, size_t node)
{
    const struct rdma_inventory *rdma = &node_inventory(planner, node)->rdma;
    enum rdma_result worst = RDMA_PASSED;
    size_t peers[MAX_PEERS];

    if (ends[node].port >= rdma->port_count || !port_is_active(&rdma->ports[ends[node].port]) ||
        rail_of_port(planner, node, ends[node].port))
        return RDMA_SILENT;
    for (size_t i = choose_peers(node, planner->step->node_count, peers); i-- > 0 && worst <= RDMA_UNTESTED;) {
        const enum rdma_result result =
            peers[i] < node ? result_between(planner, peers[i], ends[peers[i]], node, ends[node]) : RDMA_PASSED;

        worst = LARGER(worst, result);
    }
    return worst;
}

static enum rdma_result extend(const struct planner *planner, struct rdma_end *ends, size_t node)
{
    const struct probe_results *before = &planner->step->nodes[node - 1].probe_results;
    const struct port_target *port_targets = planner->targets->rails.ports[node];
    const uint32_t label = planner->targets->rails.ports[node - 1][ends[node - 1].port].rail;
    enum rdma_result result = RDMA_SILENT;

    for (uint32_t i = 0; i < node_inventory(planner, node)->rdma.port_count && result > RDMA_UNTESTED; i++) {
        if (label != 0 && port_targets[i].rail == label) {
            ends[node] = (struct rdma_end){i, port_targets[i].own_gid};
            result = result_so_far(planner, ends, node);
        }
    }
    for (size_t i = 0; i < before->rdma_outcome_count && result > RDMA_UNTESTED; i++) {
        if (before->rdma_outcomes[i].node == node && before->rdma_outcomes[i].result == RDMA_PASSED) {
            ends[node] = before->rdma_outcomes[i].to;
            result = result_so_far(planner, ends, node);
        }
    }
    return result;
}

static void try_rail(struct planner *planner, struct rdma_end *scratch, struct rdma_end seed)
{
    const size_t count = planner->step->node_count;
    struct rail rail = {.passed = true, .own_gids = true};

    scratch[0] = seed;
    for (size_t node = 0; node < count; node++) {
        const enum rdma_result result = node == 0 ? result_so_far(planner, scratch, 0) : extend(planner, scratch, node);

        if (result > RDMA_UNTESTED)
            return;
        rail.passed &= result == RDMA_PASSED && !planner->targets->rails.untested;
    }
    rail.ends = ARENA_NEW(planner->arena, struct rdma_end, count);
    for (size_t node = 0; node < count; node++) {
        rail.ends[node] = scratch[node];
        rail.own_gids &= scratch[node].gid == planner->targets->rails.ports[node][scratch[node].port].own_gid;
        rail.preferred |= lists_port(&planner->step->options.preferred, rail_port(planner, &rail, node));
        /* The fastest link's rate, so that one port that trained low does not cost every node the rail. */
        rail.rate = LARGER(rail.rate, rail_port(planner, &rail, node)->rate);
    }
    rail.name = port_name(planner, rail_port(planner, &rail, 0));
    rail.link_layer = rail_port(planner, &rail, 0)->link_layer;
    *ARENA_PUSH(planner->arena, planner->plan.rails, planner->plan.rail_count) = rail;
}

void find_rails(struct planner *planner)
{
    const struct node *first = &planner->step->nodes[0];
    struct rdma_end *scratch = ARENA_NEW(planner->arena, struct rdma_end, planner->step->node_count);

    for (uint32_t port = 0; port < first->inventory.rdma.port_count; port++)
        try_rail(planner, scratch, (struct rdma_end){port, planner->targets->rails.ports[0][port].own_gid});
    for (size_t i = 0; i < first->probe_results.rdma_outcome_count; i++)
        if (first->probe_results.rdma_outcomes[i].result == RDMA_PASSED)
            try_rail(planner, scratch, first->probe_results.rdma_outcomes[i].from);
}

static bool nccl_may_use(const struct planner *planner, const struct rail *rail)
{
    for (size_t node = 0; node < planner->step->node_count; node++) {
        const struct inventory *inventory = node_inventory(planner, node);
        const char *list = inventory_value(inventory, "NCCL_IB_HCA");
        const struct rdma_port *port = rail_port(planner, rail, node);

        if ((list && !nccl_list_matches(list, port->device, port->number)) ||
            (!rail->own_gids && inventory_value(inventory, "NCCL_IB_GID_INDEX")))
            return false;
    }
    return true;
}

/* NCCL pairs a node's first device with the other's first, whatever the order of its list. */
static bool keeps_order(const struct planner *planner, const struct rail_set *set, const struct rail *rail)
{
    for (size_t i = 0; i < set->count; i++)
        for (size_t node = 1; node < planner->step->node_count; node++)
            if ((set->rails[i]->ends[node].port < rail->ends[node].port) !=
                (set->rails[i]->ends[0].port < rail->ends[0].port))
                return false;
    return true;
}

static bool is_on_ipv6(const struct planner *planner, const struct rail *rail, size_t node)
{
    const struct gid *gid = port_gid(rail_port(planner, rail, node), rail->ends[node].gid);

    return gid && gid->address.family == AF_INET6 && !address_needs_scope(&gid->address);
}

/* For all of a node's ports together, NCCL can be told one index, or to take IPv6, or nothing. */
static bool shares_gid_rule(const struct planner *planner, const struct rail_set *set, const struct rail *rail)
{
    for (size_t i = 0; i < set->count; i++)
        for (size_t node = 0; !(rail->own_gids && set->rails[i]->own_gids) && node < planner->step->node_count;
             node++) {
            const struct port_target *port_targets = planner->targets->rails.ports[node];
            const struct rdma_end a = rail->ends[node], b = set->rails[i]->ends[node];

            if (a.gid != b.gid && !(a.gid == port_targets[a.port].own_gid && b.gid == port_targets[b.port].own_gid) &&
                !(is_on_ipv6(planner, rail, node) && is_on_ipv6(planner, set->rails[i], node)))
                return false;
        }
    return true;
}

/* Positive where `a` is the better. The site's preference outranks any rate. */
static int compare_rails(const struct rail *a, const struct rail *b)
{
    return a->preferred != b->preferred ? a->preferred - b->preferred : (a->rate > b->rate) - (a->rate < b->rate);
}

static struct rail_set best_on_layer(struct planner *planner, enum link_layer layer, bool for_nccl)
{
    const struct plan *plan = &planner->plan;
    struct rail_set set = {0};

    for (struct rail *rail = plan->rails; rail < plan->rails + plan->rail_count; rail++) {
        if (rail->link_layer != layer || (for_nccl && !nccl_may_use(planner, rail)))
            continue;
        if (set.count > 0 && compare_rails(rail, set.rails[0]) > 0)
            set = (struct rail_set){0};
        if (set.count == 0 || (compare_rails(rail, set.rails[0]) == 0 && keeps_order(planner, &set, rail) &&
                               (!for_nccl || shares_gid_rule(planner, &set, rail))))
            *ARENA_PUSH(planner->arena, set.rails, set.count) = rail;
    }
    return set;
}

struct rail_set best_rails(struct planner *planner, bool for_nccl)
{
    const struct rail_set infiniband = best_on_layer(planner, LINK_INFINIBAND, for_nccl);
    const struct rail_set roce = best_on_layer(planner, LINK_ETHERNET, for_nccl);

    if (infiniband.count == 0 || roce.count == 0)
        return roce.count ? roce : infiniband;
    const int order = compare_rails(roce.rails[0], infiniband.rails[0]);
    if (order != 0)
        return order > 0 ? roce : infiniband;
    return roce.count > infiniband.count ? roce : infiniband;
}

const char *rail_names(struct planner *planner, const struct rail_set *set, size_t node)
{
    struct text names = text_new(planner->arena);

    for (size_t i = 0; i < set->count; i++) {
        const struct rdma_port *port = rail_port(planner, set->rails[i], node);

        text_add(&names, "%s%s:%u", i ? "," : "", port->device, port->number);
    }
    return names.string;
}
