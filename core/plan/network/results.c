/* Turns each node's failed probes into a status for each address. */
#include "core/plan/planner.h"

static void count_failure(struct planner *planner, size_t from, const struct probe_failure *failure)
{
    if (failure->node >= planner->step->node_count || failure->path >= PATHS || failure->result >= RESULT_PASSED ||
        failure->endpoint >= node_inventory(planner, failure->node)->endpoint_count)
        return;
    struct failure_count *failure_count = &planner->results[failure->node][failure->endpoint].paths[failure->path];

    if (failure_count->count++ == 0 || failure->result > failure_count->furthest->result) {
        failure_count->from = (uint32_t)from;
        failure_count->furthest = failure;
    }
}

void count_failures(struct planner *planner)
{
    const struct step *step = planner->step;
    size_t peers[MAX_PEERS];

    planner->peer_count = choose_peers(0, step->node_count, peers);
    planner->results = ARENA_NEW(planner->arena, struct endpoint_results *, step->node_count);
    for (size_t node = 0; node < step->node_count; node++)
        planner->results[node] =
            ARENA_NEW(planner->arena, struct endpoint_results, step->nodes[node].inventory.endpoint_count);
    for (size_t node = 0; node < step->node_count; node++)
        for (size_t i = 0; i < step->nodes[node].probe_results.failure_count; i++)
            count_failure(planner, node, &step->nodes[node].probe_results.failures[i]);
}

/* An address counts only if every peer reached it: one bad pair hangs the whole job. */
bool endpoint_passed(const struct planner *planner, size_t node, size_t endpoint, enum path path)
{
    const struct failure_count *paths = planner->results[node][endpoint].paths;

    return planner->targets->endpoints[node][endpoint].status == ENDPOINT_PROBED && paths[PATH_ROUTED].count == 0 &&
           paths[path].count == 0;
}

bool endpoint_was_reached(const struct planner *planner, size_t node, size_t endpoint)
{
    return planner->targets->endpoints[node][endpoint].status == ENDPOINT_PROBED &&
           planner->results[node][endpoint].paths[PATH_ROUTED].count < planner->peer_count;
}

enum fact_kind fact_of_result(enum result result)
{
    static const enum fact_kind kinds[RESULT_PASSED + 1] = {
        [RESULT_SILENT] = FACT_TIMED_OUT,           [RESULT_NO_NEIGHBOUR] = FACT_NO_ARP_REPLY,
        [RESULT_NO_ROUTE] = FACT_NO_ROUTE,          [RESULT_REFUSED] = FACT_REFUSED,
        [RESULT_NO_REPLY] = FACT_NO_DATA,           [RESULT_WRONG_NODE] = FACT_WRONG_HOST,
        [RESULT_STALLED] = FACT_LARGE_PACKETS_LOST,
    };

    return kinds[result];
}

struct fact endpoint_failure(struct planner *planner, size_t node, size_t endpoint, enum path path)
{
    static const enum fact_kind kinds[] = {
        [ENDPOINT_PROBED] = FACT_UNTESTED,       [ENDPOINT_UNTESTED] = FACT_UNTESTED,
        [ENDPOINT_FORBIDDEN] = FACT_FORBIDDEN,   [ENDPOINT_LOOPBACK] = FACT_LOOPBACK,
        [ENDPOINT_NO_CARRIER] = FACT_NO_CARRIER, [ENDPOINT_DUPLICATE] = FACT_DUPLICATE_ADDRESS,
    };
    const struct inventory *inventory = node_inventory(planner, node);
    const struct address *address = &inventory->endpoints[endpoint].address;
    const struct endpoint_target *target = &planner->targets->endpoints[node][endpoint];
    const struct failure_count *paths = planner->results[node][endpoint].paths;
    const struct failure_count *failed = &paths[paths[PATH_ROUTED].count > 0 ? PATH_ROUTED : path];
    struct fact fact = {
        .kind = kinds[target->status],
        .node = inventory->name,
        .peer = target->twin == NONE ? NULL : node_name(planner, target->twin),
        .device = endpoint_interface(inventory, endpoint)->name,
        .address = host_text(planner, address),
        .subnet = subnet_text(planner, address),
    };

    if (target->status != ENDPOINT_PROBED || failed->count == 0)
        return fact;
    fact.kind = fact_of_result(failed->furthest->result);
    fact.peer = node_name(planner, failed->from);
    fact.others = failed->count - 1;
    fact.error = failed->furthest->error;
    fact.port = failed == &paths[PATH_MASTER] ? inventory->master_port : inventory->probe_port;
    fact.measured = fact.kind == FACT_LARGE_PACKETS_LOST ? endpoint_interface(inventory, endpoint)->mtu
                                                         : planner->step->probed_ms / 1000.0;
    if (failed == &paths[PATH_BOUND] && target->network != NONE)
        fact.peer_device = endpoint_interface(node_inventory(planner, failed->from),
                                              planner->targets->networks[target->network][failed->from])
                               ->name;
    return fact;
}
