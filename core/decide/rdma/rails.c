/* Builds the rails from the evidence: a port on each node, such that every probed pair of them is connected. */
#include "core/decide/rdma/fabric.h"

#include "core/decide/libraries/library.h"
#include "core/decide/site_lists.h"

const struct rdma_port *rail_port(const struct decision *decision, const struct rail *rail, size_t node)
{
    return &node_survey(decision, node)->rdma.ports[rail->ends[node].port];
}

const struct rail *rail_of_port(const struct decision *decision, size_t node, size_t port)
{
    for (size_t i = 0; i < decision->plan.rail_count; i++)
        if (decision->plan.rails[i].ends[node].port == port)
            return &decision->plan.rails[i];
    return NULL;
}

const char *port_name(struct decision *decision, const struct rdma_port *port)
{
    return arena_format(decision->arena, "%s:%u", port->device, port->number);
}

static bool same_end(struct rdma_end a, struct rdma_end b)
{
    return a.port == b.port && a.gid == b.gid;
}

/* `low` is the node that made the trial. An expected pair has passed unless it is among the surprises. */
static enum rdma_result result_between(const struct decision *decision, size_t low, struct rdma_end from, size_t high,
                                       struct rdma_end to)
{
    const struct evidence *evidence = &decision->step->nodes[low].evidence;
    const struct port_spot *a = &decision->map->rails.spots[low][from.port],
                           *b = &decision->map->rails.spots[high][to.port];

    for (const struct rdma_outcome *seen = evidence->surprises; seen < evidence->surprises + evidence->surprise_count;
         seen++)
        if (seen->node == high && same_end(seen->from, from) && same_end(seen->to, to))
            return seen->result;
    return a->rail != 0 && a->rail == b->rail && a->own_gid == from.gid && b->own_gid == to.gid ? RDMA_PASSED
                                                                                                : RDMA_SILENT;
}

/* The worst result between a candidate and the rail's ends on the nodes before it. */
static enum rdma_result result_so_far(const struct decision *decision, const struct rdma_end *ends, size_t node)
{
    const struct rdma_survey *rdma = &node_survey(decision, node)->rdma;
    enum rdma_result worst = RDMA_PASSED;
    size_t peers[MAX_PEERS];

    if (ends[node].port >= rdma->port_count || !port_is_active(&rdma->ports[ends[node].port]) ||
        rail_of_port(decision, node, ends[node].port))
        return RDMA_SILENT;
    for (size_t i = choose_peers(node, decision->step->node_count, peers); i-- > 0 && worst <= RDMA_UNTESTED;) {
        const enum rdma_result result =
            peers[i] < node ? result_between(decision, peers[i], ends[peers[i]], node, ends[node]) : RDMA_PASSED;

        worst = LARGER(worst, result);
    }
    return worst;
}

static enum rdma_result extend(const struct decision *decision, struct rdma_end *ends, size_t node)
{
    const struct evidence *before = &decision->step->nodes[node - 1].evidence;
    const struct port_spot *spots = decision->map->rails.spots[node];
    const uint32_t label = decision->map->rails.spots[node - 1][ends[node - 1].port].rail;
    enum rdma_result result = RDMA_SILENT;

    for (uint32_t i = 0; i < node_survey(decision, node)->rdma.port_count && result > RDMA_UNTESTED; i++) {
        if (label != 0 && spots[i].rail == label) {
            ends[node] = (struct rdma_end){i, spots[i].own_gid};
            result = result_so_far(decision, ends, node);
        }
    }
    for (size_t i = 0; i < before->surprise_count && result > RDMA_UNTESTED; i++) {
        if (before->surprises[i].node == node && before->surprises[i].result == RDMA_PASSED) {
            ends[node] = before->surprises[i].to;
            result = result_so_far(decision, ends, node);
        }
    }
    return result;
}

static void try_rail(struct decision *decision, struct rdma_end *scratch, struct rdma_end seed)
{
    const size_t count = decision->step->node_count;
    struct rail rail = {.proven = true, .own_gids = true};

    scratch[0] = seed;
    for (size_t node = 0; node < count; node++) {
        const enum rdma_result result =
            node == 0 ? result_so_far(decision, scratch, 0) : extend(decision, scratch, node);

        if (result > RDMA_UNTESTED)
            return;
        rail.proven &= result == RDMA_PASSED && !decision->map->rails.untested;
    }
    rail.ends = ARENA_NEW(decision->arena, struct rdma_end, count);
    for (size_t node = 0; node < count; node++) {
        rail.ends[node] = scratch[node];
        rail.own_gids &= scratch[node].gid == decision->map->rails.spots[node][scratch[node].port].own_gid;
        rail.preferred |= lists_port(&decision->step->options.preferred, rail_port(decision, &rail, node));
        /* The fastest link's rate, so that one port that trained low does not cost every node the rail. */
        rail.rate = LARGER(rail.rate, rail_port(decision, &rail, node)->rate);
    }
    rail.name = port_name(decision, rail_port(decision, &rail, 0));
    rail.link_layer = rail_port(decision, &rail, 0)->link_layer;
    *ARENA_PUSH(decision->arena, decision->plan.rails, decision->plan.rail_count) = rail;
}

void find_rails(struct decision *decision)
{
    const struct node *first = &decision->step->nodes[0];
    struct rdma_end *scratch = ARENA_NEW(decision->arena, struct rdma_end, decision->step->node_count);

    for (uint32_t port = 0; port < first->survey.rdma.port_count; port++)
        try_rail(decision, scratch, (struct rdma_end){port, decision->map->rails.spots[0][port].own_gid});
    for (size_t i = 0; i < first->evidence.surprise_count; i++)
        if (first->evidence.surprises[i].result == RDMA_PASSED)
            try_rail(decision, scratch, first->evidence.surprises[i].from);
}

static bool nccl_may_use(const struct decision *decision, const struct rail *rail)
{
    for (size_t node = 0; node < decision->step->node_count; node++) {
        const struct survey *survey = node_survey(decision, node);
        const char *list = survey_value(survey, "NCCL_IB_HCA");
        const struct rdma_port *port = rail_port(decision, rail, node);

        if ((list && !nccl_list_matches(list, port->device, port->number)) ||
            (!rail->own_gids && survey_value(survey, "NCCL_IB_GID_INDEX")))
            return false;
    }
    return true;
}

/* NCCL pairs a node's first device with the other's first, whatever the order of its list. */
static bool keeps_order(const struct decision *decision, const struct rail_class *class, const struct rail *rail)
{
    for (size_t i = 0; i < class->count; i++)
        for (size_t node = 1; node < decision->step->node_count; node++)
            if ((class->rails[i]->ends[node].port < rail->ends[node].port) !=
                (class->rails[i]->ends[0].port < rail->ends[0].port))
                return false;
    return true;
}

static bool is_on_ipv6(const struct decision *decision, const struct rail *rail, size_t node)
{
    const struct gid *gid = port_gid(rail_port(decision, rail, node), rail->ends[node].gid);

    return gid && gid->address.family == AF_INET6 && !address_needs_scope(&gid->address);
}

/* For all of a node's ports together, NCCL can be told one index, or to take IPv6, or nothing. */
static bool shares_gid_rule(const struct decision *decision, const struct rail_class *class, const struct rail *rail)
{
    for (size_t i = 0; i < class->count; i++)
        for (size_t node = 0; !(rail->own_gids && class->rails[i]->own_gids) && node < decision->step->node_count;
             node++) {
            const struct port_spot *spots = decision->map->rails.spots[node];
            const struct rdma_end a = rail->ends[node], b = class->rails[i]->ends[node];

            if (a.gid != b.gid && !(a.gid == spots[a.port].own_gid && b.gid == spots[b.port].own_gid) &&
                !(is_on_ipv6(decision, rail, node) && is_on_ipv6(decision, class->rails[i], node)))
                return false;
        }
    return true;
}

/* Positive where `a` is the better. The site's word outranks any rate. */
static int compare_rails(const struct rail *a, const struct rail *b)
{
    return a->preferred != b->preferred ? a->preferred - b->preferred : (a->rate > b->rate) - (a->rate < b->rate);
}

static struct rail_class class_on_layer(struct decision *decision, enum link_layer layer, bool for_nccl)
{
    const struct plan *plan = &decision->plan;
    struct rail_class class = {0};

    for (struct rail *rail = plan->rails; rail < plan->rails + plan->rail_count; rail++) {
        if (rail->link_layer != layer || (for_nccl && !nccl_may_use(decision, rail)))
            continue;
        if (class.count > 0 && compare_rails(rail, class.rails[0]) > 0)
            class = (struct rail_class){0};
        if (class.count == 0 || (compare_rails(rail, class.rails[0]) == 0 && keeps_order(decision, &class, rail) &&
                                 (!for_nccl || shares_gid_rule(decision, &class, rail))))
            *ARENA_PUSH(decision->arena, class.rails, class.count) = rail;
    }
    return class;
}

struct rail_class best_rails(struct decision *decision, bool for_nccl)
{
    const struct rail_class infiniband = class_on_layer(decision, LINK_INFINIBAND, for_nccl);
    const struct rail_class roce = class_on_layer(decision, LINK_ETHERNET, for_nccl);

    if (infiniband.count == 0 || roce.count == 0)
        return roce.count ? roce : infiniband;
    const int order = compare_rails(roce.rails[0], infiniband.rails[0]);
    if (order != 0)
        return order > 0 ? roce : infiniband;
    return roce.count > infiniband.count ? roce : infiniband;
}

const char *rail_names(struct decision *decision, const struct rail_class *class, size_t node)
{
    struct text names = text_new(decision->arena);

    for (size_t i = 0; i < class->count; i++) {
        const struct rdma_port *port = rail_port(decision, class->rails[i], node);

        text_add(&names, "%s%s:%u", i ? "," : "", port->device, port->number);
    }
    return names.string;
}
