#include "core/plan/network/blame.h"

enum result furthest_failure(const struct planner *planner, const struct network *network)
{
    enum result furthest = RESULT_PASSED;

    for (size_t node = 0; node < planner->step->node_count; node++) {
        const struct failure_count *failed = &planner->results[node][network->endpoints[node]].paths[PATH_ROUTED];

        if (failed->count > 0 && (furthest == RESULT_PASSED || failed->furthest->result > furthest))
            furthest = failed->furthest->result;
    }
    return furthest;
}

/* For each node, the failed probes that it took part in. */
struct involvement {
    size_t as_target, as_source;
};

static void count_involvement(const struct planner *planner, const struct network *network, struct involvement *nodes)
{
    const struct step *step = planner->step;

    for (size_t node = 0; node < step->node_count; node++) {
        const struct probe_results *results = &step->nodes[node].probe_results;

        if (planner->targets->endpoints[node][network->endpoints[node]].status != ENDPOINT_PROBED)
            nodes[node].as_target += planner->peer_count;
        for (const struct probe_failure *failure = results->failures;
             failure < results->failures + results->failure_count; failure++) {
            if (failure->path == PATH_ROUTED && failure->node < step->node_count &&
                failure->endpoint == network->endpoints[failure->node]) {
                nodes[failure->node].as_target++;
                nodes[node].as_source++;
            }
        }
    }
}

/*
 * Nodes that nobody reached; else nodes that reached nobody; else those in the most failures. A network on which
 * nothing passed says nothing about any one node, so it counts only where all are like that.
 */
static void find_nodes_at_fault(struct planner *planner, struct finding *finding, const struct network_set *failed,
                                bool *at_fault)
{
    const size_t count = planner->step->node_count;
    struct involvement *nodes = ARENA_NEW(planner->arena, struct involvement, count);
    size_t everything = 0, most = 0;
    bool any_passed = false, unreachable = false, cannot_send = false;

    for (size_t i = 0; i < failed->count; i++)
        any_passed |= failed->networks[i]->passed_somewhere;
    for (size_t i = 0; i < failed->count; i++) {
        if (!any_passed || failed->networks[i]->passed_somewhere) {
            count_involvement(planner, failed->networks[i], nodes);
            everything += planner->peer_count;
        }
    }
    for (size_t node = 0; node < count; node++) {
        unreachable |= nodes[node].as_target >= everything;
        cannot_send |= nodes[node].as_source >= everything;
        most = LARGER(most, nodes[node].as_target + nodes[node].as_source);
    }
    for (size_t node = 0; node < count; node++) {
        if (unreachable || cannot_send)
            at_fault[node] = (unreachable ? nodes[node].as_target : nodes[node].as_source) >= everything;
        else
            at_fault[node] = 3 * (nodes[node].as_target + nodes[node].as_source) > 2 * most;
        if (at_fault[node])
            blame(planner, finding, node);
    }
}

static size_t add_details(struct planner *planner, struct finding *finding, const struct network *network,
                          const bool *only, size_t most)
{
    size_t added = 0;

    for (size_t node = 0; node < planner->step->node_count && added < most; node++) {
        if ((!only || only[node]) && !endpoint_passed(planner, node, network->endpoints[node], PATH_ROUTED)) {
            add_detail(planner, finding, endpoint_failure(planner, node, network->endpoints[node], PATH_ROUTED));
            added++;
        }
    }
    return added;
}

void explain_failures(struct planner *planner, struct finding *finding, const struct network_set *failed)
{
    bool *at_fault = ARENA_NEW(planner->arena, bool, planner->step->node_count);
    const size_t lines_each = failed->count > 2 ? 1 : 2;
    bool cause_is_weak = true;

    find_nodes_at_fault(planner, finding, failed, at_fault);
    for (size_t i = 0; i < failed->count; i++) {
        const struct network *network = failed->networks[i];
        const enum result result = furthest_failure(planner, network);

        if (add_details(planner, finding, network, at_fault, result == RESULT_PASSED ? 1 : lines_each) == 0)
            add_details(planner, finding, network, NULL, 1);
        if (cause_is_weak && result != RESULT_PASSED) {
            finding->cause = fact_of_result(result);
            cause_is_weak = looks_host_local(network->name) || result == RESULT_NO_NEIGHBOUR;
        }
    }
    finding->provisional = true;
}
