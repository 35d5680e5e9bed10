/* Builds the rails from the probes: one port on each node, which reaches the next node's and fails with no other. */
#include "core/plan/rdma/fabric.h"

#include <stdlib.h>

const struct rdma_port *node_port(const struct planner *planner, size_t node, size_t port)
{
    return &node_inventory(planner, node)->rdma.ports[port];
}

const struct rdma_port *rail_port(const struct planner *planner, const struct rail *rail, size_t node)
{
    return node_port(planner, node, rail->ends[node].port);
}

const struct rail *rail_of_port(const struct planner *planner, size_t node, size_t port)
{
    for (size_t i = 0; i < planner->plan.rail_count; i++)
        if (planner->plan.rails[i].ends[node].port == port)
            return &planner->plan.rails[i];
    return NULL;
}

const struct position *position_of_port(const struct planner *planner, size_t node, size_t port)
{
    const uint32_t rail = planner->targets->rails.ports[node][port].rail;

    return rail ? &planner->targets->rails.positions[rail - 1] : NULL;
}

size_t port_at_position(const struct planner *planner, size_t node, const struct position *position)
{
    for (size_t i = 0; position && i < node_inventory(planner, node)->rdma.port_count; i++)
        if (position_of_port(planner, node, i) == position)
            return i;
    return NONE;
}

size_t first_node_out_of_position(const struct planner *planner, const struct rail *rail)
{
    for (size_t node = 1; node < planner->step->node_count; node++)
        if (position_of_port(planner, node, rail->ends[node].port) != position_of_port(planner, 0, rail->ends[0].port))
            return node;
    return NONE;
}

const char *port_name(struct planner *planner, const struct rdma_port *port)
{
    return arena_format(planner->arena, "%s:%u", port->device, port->number);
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

static bool is_probed(const struct planner *planner, size_t node, size_t port)
{
    return port < node_inventory(planner, node)->rdma.port_count && port_is_active(node_port(planner, node, port)) &&
           position_of_port(planner, node, port);
}

bool outcome_is_valid(const struct planner *planner, size_t from, const struct rdma_outcome *outcome)
{
    return outcome->result <= RDMA_CORRUPT && outcome->node < planner->step->node_count &&
           is_probed(planner, from, outcome->from.port) && is_probed(planner, outcome->node, outcome->to.port);
}

static struct rdma_end job_end(const struct planner *planner, size_t node, size_t port)
{
    return (struct rdma_end){(uint32_t)port, planner->targets->rails.ports[node][port].own_gid};
}

/* `low` is the node that ran the probe. An expected pair has passed unless it has an outcome. NULL where none ran. */
static const struct rdma_outcome *outcome_between(const struct planner *planner, size_t low, struct rdma_end from,
                                                  size_t high, struct rdma_end to)
{
    static const struct rdma_outcome passed = {.result = RDMA_PASSED};
    const struct probe_results *results = &planner->step->nodes[low].probe_results;

    for (const struct rdma_outcome *seen = results->rdma_outcomes;
         seen < results->rdma_outcomes + results->rdma_outcome_count; seen++)
        if (seen->node == high && same_end(seen->from, from) && same_end(seen->to, to) && seen->result <= RDMA_CORRUPT)
            return seen;
    const bool is_expected = position_of_port(planner, low, from.port) == position_of_port(planner, high, to.port) &&
                             same_end(from, job_end(planner, low, from.port)) &&
                             same_end(to, job_end(planner, high, to.port));

    return is_expected ? &passed : NULL;
}

bool has_passed_between(const struct planner *planner, size_t low, size_t port, size_t high, size_t other)
{
    const struct rdma_outcome *outcome =
        is_probed(planner, low, port) && is_probed(planner, high, other)
            ? outcome_between(planner, low, job_end(planner, low, port), high, job_end(planner, high, other))
            : NULL;

    return outcome && outcome->result == RDMA_PASSED;
}

static bool has_other_pass(const struct planner *planner, size_t from, size_t node, size_t port)
{
    const struct probe_results *results = &planner->step->nodes[from].probe_results;

    for (const struct rdma_outcome *seen = results->rdma_outcomes;
         seen < results->rdma_outcomes + results->rdma_outcome_count; seen++)
        if (seen->result == RDMA_PASSED &&
            (from == node ? seen->from.port == port : seen->node == node && seen->to.port == port))
            return true;
    return false;
}

struct port_results results_of_port(const struct planner *planner, size_t node, size_t port)
{
    struct port_results results = {.has_passed = has_other_pass(planner, node, node, port)};
    size_t peers[MAX_PEERS];

    for (size_t i = is_probed(planner, node, port) ? choose_peers(node, planner->step->node_count, peers) : 0;
         i-- > 0;) {
        const size_t peer = peers[i], other = port_at_position(planner, peer, position_of_port(planner, node, port));

        results.has_passed = results.has_passed || (peer < node && has_other_pass(planner, peer, node, port));
        if (!is_probed(planner, peer, other))
            continue;
        const struct rdma_end own = job_end(planner, node, port), theirs = job_end(planner, peer, other);
        const struct rdma_outcome *outcome = node < peer ? outcome_between(planner, node, own, peer, theirs)
                                                         : outcome_between(planner, peer, theirs, node, own);

        results.passed_peers += outcome->result == RDMA_PASSED;
        if (outcome->result > RDMA_UNTESTED) {
            results.failed_peers++;
            results.failure = outcome;
            results.failure_from = SMALLER(node, peer);
        }
    }
    results.has_passed |= results.passed_peers > 0;
    return results;
}

/* The worst result between a candidate and the rail's ends on the nodes before it. */
static enum rdma_result result_so_far(const struct planner *planner, const struct rdma_end *ends, size_t node)
{
    enum rdma_result worst = RDMA_PASSED;
    size_t peers[MAX_PEERS];

    if (!is_probed(planner, node, ends[node].port) || rail_of_port(planner, node, ends[node].port))
        return RDMA_SILENT;
    for (size_t i = choose_peers(node, planner->step->node_count, peers); i-- > 0 && worst <= RDMA_UNTESTED;) {
        const struct rdma_outcome *outcome =
            peers[i] < node ? outcome_between(planner, peers[i], ends[peers[i]], node, ends[node]) : NULL;

        if (outcome)
            worst = LARGER(worst, outcome->result);
        else if (peers[i] + 1 == node)
            worst = RDMA_SILENT;
    }
    return worst;
}

static enum rdma_result extend(const struct planner *planner, struct rdma_end *ends, size_t node)
{
    const struct probe_results *before = &planner->step->nodes[node - 1].probe_results;
    const size_t expected = port_at_position(planner, node, position_of_port(planner, node - 1, ends[node - 1].port));
    enum rdma_result result = RDMA_SILENT;

    if (expected != NONE) {
        ends[node] = job_end(planner, node, expected);
        result = result_so_far(planner, ends, node);
    }
    for (const struct rdma_outcome *seen = before->rdma_outcomes;
         seen < before->rdma_outcomes + before->rdma_outcome_count && result > RDMA_UNTESTED; seen++) {
        if (seen->node == node && seen->result == RDMA_PASSED && same_end(seen->from, ends[node - 1])) {
            ends[node] = seen->to;
            result = result_so_far(planner, ends, node);
        }
    }
    return result;
}

/* Without `may_deviate`, only the expected ports count, so that a broken rail cannot take a port from a whole one. */
static void try_rail(struct planner *planner, struct rdma_end *scratch, struct rdma_end seed, bool may_deviate)
{
    const size_t count = planner->step->node_count;
    struct rail rail = {.passed = true, .own_gids = true};

    scratch[0] = seed;
    for (size_t node = 0; node < count; node++) {
        const enum rdma_result result = node == 0 ? result_so_far(planner, scratch, 0) : extend(planner, scratch, node);

        if (result > RDMA_UNTESTED || (!may_deviate && position_of_port(planner, node, scratch[node].port) !=
                                                           position_of_port(planner, 0, seed.port)))
            return;
        rail.passed &= result == RDMA_PASSED && !planner->targets->rails.untested;
    }
    rail.ends = ARENA_NEW(planner->arena, struct rdma_end, count);
    for (size_t node = 0; node < count; node++) {
        rail.ends[node] = scratch[node];
        rail.own_gids &= same_end(scratch[node], job_end(planner, node, scratch[node].port));
        rail.preferred |= lists_port(&planner->step->options.preferred, rail_port(planner, &rail, node));
        rail.rate = LARGER(rail.rate, rail_port(planner, &rail, node)->rate);
    }
    rail.name = port_name(planner, rail_port(planner, &rail, 0));
    rail.link_layer = rail_port(planner, &rail, 0)->link_layer;
    *ARENA_PUSH(planner->arena, planner->plan.rails, planner->plan.rail_count) = rail;
}

static int compare_rails(const void *left, const void *right)
{
    const struct rail *a = left, *b = right;

    return (a->ends[0].port > b->ends[0].port) - (a->ends[0].port < b->ends[0].port);
}

void find_rails(struct planner *planner)
{
    const struct node *first = &planner->step->nodes[0];
    struct rdma_end *scratch = ARENA_NEW(planner->arena, struct rdma_end, planner->step->node_count);

    for (int may_deviate = 0; may_deviate <= 1; may_deviate++) {
        for (size_t port = 0; port < first->inventory.rdma.port_count; port++)
            try_rail(planner, scratch, job_end(planner, 0, port), may_deviate);
        for (size_t i = 0; i < first->probe_results.rdma_outcome_count; i++)
            if (first->probe_results.rdma_outcomes[i].result == RDMA_PASSED)
                try_rail(planner, scratch, first->probe_results.rdma_outcomes[i].from, may_deviate);
    }
    if (planner->plan.rail_count > 0)
        qsort(planner->plan.rails, planner->plan.rail_count, sizeof *planner->plan.rails, compare_rails);
}
