#include "core/plan/network/blame.h"

enum result furthest_failure(const struct planner *planner, const struct network *network)
{
    enum result furthest = RESULT_PASSED;

    for (size_t node = 0; node < planner->step->node_count; node++) {
        const struct failure_count *failure_count =
            &planner->results[node][network->endpoints[node]].paths[PATH_ROUTED];

        if (failure_count->missed > 0 && (furthest == RESULT_PASSED || failure_count->result > furthest))
            furthest = failure_count->result;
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
        const struct probe_results *probe_results = &step->nodes[node].probe_results;

        if (planner->targets->endpoints[node][network->endpoints[node]].status != ENDPOINT_PROBED)
            nodes[node].as_target += planner->peer_count;
        for (const struct probe_failure *probe_failure = probe_results->failures;
             probe_failure < probe_results->failures + probe_results->failure_count; probe_failure++) {
            if (probe_failure->path == PATH_ROUTED && probe_failure->node < step->node_count &&
                probe_failure->endpoint == network->endpoints[probe_failure->node]) {
                nodes[probe_failure->node].as_target++;
                nodes[node].as_source++;
            }
        }
    }
}

/*
 * Nodes that nobody reached; else nodes that reached nobody; else those in the most failures. A network on which
 * nothing passed says nothing about any one node, so it counts only where all are like that.
 */
static void find_culprits(struct planner *planner, struct finding *finding, const struct network_set *failed,
                          bool *guilty)
{
    const size_t count = planner->step->node_count;
    struct involvement *nodes = ARENA_NEW(planner->arena, struct involvement, count);
    size_t everything = 0, most = 0;
    bool verbosity = false, deaf = false, mute = false;

    for (size_t i = 0; i < failed->count; i++)
        verbosity |= failed->networks[i]->passed_somewhere;
    for (size_t i = 0; i < failed->count; i++) {
        if (!verbosity || failed->networks[i]->passed_somewhere) {
            count_involvement(planner, failed->networks[i], nodes);
            everything += planner->peer_count;
        }
    }
    for (size_t node = 0; node < count; node++) {
        deaf |= nodes[node].as_target >= everything;
        mute |= nodes[node].as_source >= everything;
        most = LARGER(most, nodes[node].as_target + nodes[node].as_source);
    }
    for (size_t node = 0; node < count; node++) {
        if (deaf || mute)
            guilty[node] = (deaf ? nodes[node].as_target : nodes[node].as_source) >= everything;
        else
            guilty[node] = 3 * (nodes[node].as_target + nodes[node].as_source) > 2 * most;
        if (guilty[node])
            blame(planner, finding, node);
    }
}

static const char *likely_cause(enum result result)
{
    switch (result) {
    case RESULT_SILENT:
    case RESULT_REFUSED:
    case RESULT_NO_REPLY:
        return "a firewall between the nodes";
    case RESULT_NO_NEIGHBOUR:
        return "the interfaces share a subnet, but no switch or VLAN";
    case RESULT_NO_ROUTE:
        return "a missing route, or an address in the wrong subnet";
    case RESULT_WRONG_NODE:
        return "two hosts with one address";
    case RESULT_STALLED:
        return "a switch port or router whose MTU is smaller than the nodes'";
    default:
        return NULL;
    }
}

static size_t add_lines(struct planner *planner, struct finding *finding, const struct network *network,
                        const bool *only, size_t most)
{
    size_t added = 0;

    for (size_t node = 0; node < planner->step->node_count && added < most; node++) {
        if ((!only || only[node]) && !endpoint_passed(planner, node, network->endpoints[node], PATH_ROUTED)) {
            finding_detail(planner->arena, finding, "%s",
                           describe_failure(planner, node, network->endpoints[node], PATH_ROUTED));
            added++;
        }
    }
    return added;
}

void explain_failures(struct planner *planner, struct finding *finding, const struct network_set *failed)
{
    bool *guilty = ARENA_NEW(planner->arena, bool, planner->step->node_count);
    const size_t lines_each = failed->count > 2 ? 1 : 2;
    bool cause_is_weak = true;

    find_culprits(planner, finding, failed, guilty);
    for (size_t i = 0; i < failed->count; i++) {
        const struct network *network = failed->networks[i];
        const enum result result = furthest_failure(planner, network);

        if (add_lines(planner, finding, network, guilty, result == RESULT_PASSED ? 1 : lines_each) == 0)
            add_lines(planner, finding, network, NULL, 1);
        if (cause_is_weak && likely_cause(result)) {
            finding->cause = likely_cause(result);
            cause_is_weak = looks_host_local(network->name) || result == RESULT_NO_NEIGHBOUR;
        }
    }
    finding->provisional = true;
}
