/* Groups the rails into fabrics. Two rails count as connected unless two probes between their groups have failed. */
#include "core/plan/rdma/fabric.h"

/* Disjoint sets of the first two nodes' ports. Those of the second node start at MAX_RDMA_PORTS. */
struct groups {
    uint16_t parents[2 * MAX_RDMA_PORTS];
};

static uint16_t group_of(const struct groups *groups, size_t node, size_t port)
{
    uint16_t member = (uint16_t)(node * MAX_RDMA_PORTS + port);

    while (groups->parents[member] != member)
        member = groups->parents[member];
    return member;
}

static void join(struct groups *groups, size_t first_port, size_t second_port)
{
    groups->parents[group_of(groups, 1, second_port)] = group_of(groups, 0, first_port);
}

static bool is_between_first_nodes(const struct planner *planner, const struct rdma_outcome *outcome)
{
    return outcome->node == 1 && outcome_is_valid(planner, 0, outcome);
}

static struct groups group_by_passes(const struct planner *planner)
{
    const struct probe_results *results = &planner->step->nodes[0].probe_results;
    struct groups groups;

    for (size_t i = 0; i < COUNT_OF(groups.parents); i++)
        groups.parents[i] = (uint16_t)i;
    for (size_t i = 0; i < planner->plan.rail_count; i++)
        join(&groups, planner->plan.rails[i].ends[0].port, planner->plan.rails[i].ends[1].port);
    for (size_t port = 0; port < node_inventory(planner, 0)->rdma.port_count; port++) {
        const size_t other = port_at_position(planner, 1, position_of_port(planner, 0, port));

        if (other != NONE && !rail_of_port(planner, 0, port) && has_passed_between(planner, 0, port, 1, other))
            join(&groups, port, other);
    }
    for (const struct rdma_outcome *seen = results->rdma_outcomes;
         seen < results->rdma_outcomes + results->rdma_outcome_count; seen++)
        if (seen->result == RDMA_PASSED && is_between_first_nodes(planner, seen))
            join(&groups, seen->from.port, seen->to.port);
    return groups;
}

/* A rail that works only with other GIDs fails with the job's for that reason, which says nothing about its wiring. */
static bool has_wrong_gid(const struct planner *planner, size_t node, struct rdma_end end)
{
    const struct rail *rail = rail_of_port(planner, node, end.port);

    return rail && !same_end(rail->ends[node], end);
}

static size_t count_failures_between(const struct planner *planner, const struct groups *groups, uint16_t a, uint16_t b)
{
    const struct probe_results *results = &planner->step->nodes[0].probe_results;
    size_t count = 0;

    for (const struct rdma_outcome *seen = results->rdma_outcomes;
         a != b && seen < results->rdma_outcomes + results->rdma_outcome_count; seen++) {
        if (seen->result <= RDMA_UNTESTED || !is_between_first_nodes(planner, seen))
            continue;
        const uint16_t from = group_of(groups, 0, seen->from.port), to = group_of(groups, 1, seen->to.port);

        count += ((from == a && to == b) || (from == b && to == a)) && !has_wrong_gid(planner, 0, seen->from) &&
                 !has_wrong_gid(planner, 1, seen->to);
    }
    return count;
}

static bool has_tested_wiring(const struct planner *planner, const struct rail *rail)
{
    return rail->passed && rail->own_gids && !position_of_port(planner, 0, rail->ends[0].port)->standby;
}

void find_fabrics(struct planner *planner)
{
    const struct groups connected = group_by_passes(planner);
    struct groups assumed = connected;
    struct rail *const rails = planner->plan.rails, *const end = rails + planner->plan.rail_count;

    for (const struct rail *a = rails; a < end; a++)
        for (const struct rail *b = rails; has_tested_wiring(planner, a) && b < a; b++)
            if (has_tested_wiring(planner, b) && a->link_layer == b->link_layer &&
                count_failures_between(planner, &connected, group_of(&connected, 0, a->ends[0].port),
                                       group_of(&connected, 0, b->ends[0].port)) < 2)
                join(&assumed, a->ends[0].port, b->ends[1].port);
    for (struct rail *rail = rails; rail < end; rail++)
        rail->fabric = has_tested_wiring(planner, rail) ? group_of(&assumed, 0, rail->ends[0].port) + 1U : 0;
}

bool spans_fabrics(const struct rail_set *set)
{
    uint32_t seen = 0;

    for (size_t i = 0; i < set->count; i++) {
        if (seen != 0 && set->rails[i]->fabric != 0 && set->rails[i]->fabric != seen)
            return true;
        seen = seen ? seen : set->rails[i]->fabric;
    }
    return false;
}

bool is_apart_from(const struct planner *planner, size_t node, size_t port, const struct rail_set *set)
{
    const struct groups groups = group_by_passes(planner);

    for (size_t i = 0; i < set->count; i++)
        if (count_failures_between(planner, &groups, group_of(&groups, node, port),
                                   group_of(&groups, 0, set->rails[i]->ends[0].port)) == 0)
            return false;
    return true;
}
