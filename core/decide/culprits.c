#include "core/decide/culprits.h"

enum result furthest_miss(const struct decision *decision, const struct network *network)
{
    enum result furthest = RESULT_PASSED;

    for (size_t node = 0; node < decision->step->node_count; node++) {
        const struct tally *tally = &decision->proofs[node][network->endpoints[node]].paths[PATH_ROUTED];

        if (tally->missed > 0 && (furthest == RESULT_PASSED || tally->result > furthest))
            furthest = tally->result;
    }
    return furthest;
}

/* For each node, the failed probes that it took part in. */
struct involvement {
    size_t as_target, as_source;
};

static void count_involvement(const struct decision *decision, const struct network *network, struct involvement *nodes)
{
    const struct step *step = decision->step;

    for (size_t node = 0; node < step->node_count; node++) {
        const struct evidence *evidence = &step->nodes[node].evidence;

        if (decision->map->spots[node][network->endpoints[node]].standing != STANDING_PROBED)
            nodes[node].as_target += decision->peer_count;
        for (const struct miss *miss = evidence->misses; miss < evidence->misses + evidence->miss_count; miss++) {
            if (miss->path == PATH_ROUTED && miss->node < step->node_count &&
                miss->endpoint == network->endpoints[miss->node]) {
                nodes[miss->node].as_target++;
                nodes[node].as_source++;
            }
        }
    }
}

/*
 * Nodes that nobody reached; else nodes that reached nobody; else those in the most failures. A network on which
 * nothing passed says nothing about any one node, so it counts only where all are like that.
 */
static void find_culprits(struct decision *decision, struct finding *finding, const struct class *failed, bool *guilty)
{
    const size_t count = decision->step->node_count;
    struct involvement *nodes = ARENA_NEW(decision->arena, struct involvement, count);
    size_t everything = 0, most = 0;
    bool telling = false, deaf = false, mute = false;

    for (size_t i = 0; i < failed->count; i++)
        telling |= failed->networks[i]->passed_somewhere;
    for (size_t i = 0; i < failed->count; i++) {
        if (!telling || failed->networks[i]->passed_somewhere) {
            count_involvement(decision, failed->networks[i], nodes);
            everything += decision->peer_count;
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
            blame(decision, finding, node);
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

static size_t add_lines(struct decision *decision, struct finding *finding, const struct network *network,
                        const bool *only, size_t most)
{
    size_t added = 0;

    for (size_t node = 0; node < decision->step->node_count && added < most; node++) {
        if ((!only || only[node]) && !endpoint_passed(decision, node, network->endpoints[node], PATH_ROUTED)) {
            finding_detail(decision->arena, finding, "%s",
                           describe_failure(decision, node, network->endpoints[node], PATH_ROUTED));
            added++;
        }
    }
    return added;
}

void explain_failures(struct decision *decision, struct finding *finding, const struct class *failed)
{
    bool *guilty = ARENA_NEW(decision->arena, bool, decision->step->node_count);
    const size_t lines_each = failed->count > 2 ? 1 : 2;
    bool cause_is_weak = true;

    find_culprits(decision, finding, failed, guilty);
    for (size_t i = 0; i < failed->count; i++) {
        const struct network *network = failed->networks[i];
        const enum result result = furthest_miss(decision, network);

        if (add_lines(decision, finding, network, guilty, result == RESULT_PASSED ? 1 : lines_each) == 0)
            add_lines(decision, finding, network, NULL, 1);
        if (cause_is_weak && likely_cause(result)) {
            finding->cause = likely_cause(result);
            cause_is_weak = looks_host_local(network->name) || result == RESULT_NO_NEIGHBOUR;
        }
    }
    finding->provisional = true;
}
