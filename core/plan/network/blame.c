#include "core/plan/network/blame.h"

#include <string.h>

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

static void mark_failures(const struct planner *planner, const struct network *network, const struct pair_table *table)
{
    const struct step *step = planner->step;

    for (size_t node = 0; node < step->node_count; node++) {
        const struct probe_results *results = &step->nodes[node].probe_results;
        const bool was_probed = planner->targets->endpoints[node][network->endpoints[node]].status == ENDPOINT_PROBED;

        for (size_t i = 0; !was_probed && i < table->peer_count; i++)
            mark_failed(table, table->peers[node * table->peer_count + i], node);
        for (size_t i = 0; i < results->failure_count; i++) {
            const struct probe_failure *failure = &results->failures[i];

            if (failure->path == PATH_ROUTED && failure->node < step->node_count &&
                failure->endpoint == network->endpoints[failure->node])
                mark_failed(table, node, failure->node);
        }
    }
}

static bool lacks_carrier(const struct planner *planner, const struct network *network, size_t node)
{
    return planner->targets->endpoints[node][network->endpoints[node]].status == ENDPOINT_NO_CARRIER;
}

bool lacks_carrier_everywhere(const struct planner *planner, const struct network *network)
{
    for (size_t node = 0; node < planner->step->node_count; node++)
        if (!lacks_carrier(planner, network, node))
            return false;
    return true;
}

/* A node's own lack of carrier needs no third node as evidence. A container bridge without carrier is only idle. */
static void find_nodes_without_carrier(const struct planner *planner, const struct network *network, bool *at_fault)
{
    if (looks_host_local(network->name) || lacks_carrier_everywhere(planner, network))
        return;
    for (size_t node = 0; node < planner->step->node_count; node++)
        at_fault[node] |= lacks_carrier(planner, network, node);
}

/* A network on which nothing passed says nothing about any pair, so it counts only where all are like that. */
static void find_nodes_at_fault(struct planner *planner, struct finding *finding, const struct network_set *failed,
                                bool *at_fault)
{
    const struct pair_table all = new_pair_table(planner), one = new_pair_table(planner);
    bool any_passed = false;

    for (size_t i = 0; i < failed->count; i++)
        any_passed |= failed->networks[i]->passed_somewhere;
    for (size_t i = 0; i < failed->count; i++) {
        if (failed->networks[i]->is_direct_links || (any_passed && !failed->networks[i]->passed_somewhere))
            continue;
        memset(one.failed, 0, one.node_count * one.peer_count);
        mark_failures(planner, failed->networks[i], &one);
        find_suspects(planner, &one, at_fault);
        find_nodes_without_carrier(planner, failed->networks[i], at_fault);
        for (size_t pair = 0; pair < one.node_count * one.peer_count; pair++)
            all.failed[pair] |= one.failed[pair];
    }
    assign_blame(planner, finding, &all, at_fault);
}

/* A firewall on a node lets ARP through, and drops packets only after the interface has counted them. */
static bool has_dead_link(const struct planner *planner, const struct network *network, size_t node)
{
    const struct probe_results *results = &planner->step->nodes[node].probe_results;
    const struct failure_count *failed = &planner->results[node][network->endpoints[node]].paths[PATH_ROUTED];

    if (failed->count < planner->peer_count)
        return lacks_carrier(planner, network, node);
    for (size_t i = 0; failed->furthest->result == RESULT_SILENT && i < results->idle_count; i++)
        if (results->idle[i].endpoint == network->endpoints[node])
            return true;
    return failed->furthest->result == RESULT_NO_NEIGHBOUR;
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
    bool cause_is_weak = true, link_is_dead = false;

    find_nodes_at_fault(planner, finding, failed, at_fault);
    for (size_t i = 0; i < failed->count; i++) {
        const struct network *network = failed->networks[i];
        const enum result result = furthest_failure(planner, network);
        const size_t lines = result == RESULT_PASSED || failed->count > 2 ? 1 : 2;

        if (add_details(planner, finding, network, at_fault, lines) == 0)
            add_details(planner, finding, network, NULL, lines);
        if (cause_is_weak && result != RESULT_PASSED) {
            finding->cause = fact_of_result(result);
            cause_is_weak = looks_host_local(network->name) || result == RESULT_NO_NEIGHBOUR;
        }
        for (size_t node = 0; node < planner->step->node_count; node++)
            link_is_dead |= at_fault[node] && has_dead_link(planner, network, node);
    }
    if (link_is_dead)
        finding->cause = FACT_DEAD_LINK;
    finding->provisional = true;
}
