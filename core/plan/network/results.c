/* Turns each node's misses into what is known about each address. */
#include "core/plan/planner.h"

static void count_miss(struct planner *planner, size_t from, const struct probe_failure *probe_failure)
{
    if (probe_failure->node >= planner->step->node_count || probe_failure->path >= PATHS ||
        probe_failure->result >= RESULT_PASSED ||
        probe_failure->endpoint >= node_inventory(planner, probe_failure->node)->endpoint_count)
        return;
    struct failure_count *failure_count =
        &planner->results[probe_failure->node][probe_failure->endpoint].paths[probe_failure->path];

    if (failure_count->missed++ == 0 || probe_failure->result > failure_count->result) {
        failure_count->from = (uint32_t)from;
        failure_count->result = probe_failure->result;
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
            count_miss(planner, node, &step->nodes[node].probe_results.failures[i]);
}

/* An address counts only if every peer reached it: one bad pair hangs the whole job. */
bool endpoint_passed(const struct planner *planner, size_t node, size_t endpoint, enum path path)
{
    const struct failure_count *paths = planner->results[node][endpoint].paths;

    return planner->targets->endpoints[node][endpoint].status == ENDPOINT_PROBED && paths[PATH_ROUTED].missed == 0 &&
           paths[path].missed == 0;
}

bool endpoint_was_reached(const struct planner *planner, size_t node, size_t endpoint)
{
    return planner->targets->endpoints[node][endpoint].status == ENDPOINT_PROBED &&
           planner->results[node][endpoint].paths[PATH_ROUTED].missed < planner->peer_count;
}

static const char *describe_result(struct planner *planner, size_t node, size_t endpoint, enum path path)
{
    const struct inventory *inventory = node_inventory(planner, node);
    const struct address_text host = address_host(&inventory->endpoints[endpoint].address);
    const unsigned port = path == PATH_MASTER ? inventory->master_port : inventory->probe_port;
    const double seconds = planner->step->probed_ms / 1000.0;
    struct arena *arena = planner->arena;

    switch (planner->results[node][endpoint].paths[path].result) {
    case RESULT_NO_NEIGHBOUR:
        return arena_format(arena, "no ARP reply from %s in %.1f s", host.text, seconds);
    case RESULT_NO_ROUTE:
        return arena_format(arena, "no route to %s", host.text);
    case RESULT_REFUSED:
        return arena_format(arena, "connection to TCP port %u refused", port);
    case RESULT_NO_REPLY:
        return arena_format(arena, "TCP port %u connects, but no data came back in %.1f s", port, seconds);
    case RESULT_WRONG_NODE:
        return arena_format(arena, "another host answers at %s", host.text);
    case RESULT_STALLED:
        return arena_format(arena, "small packets pass, but full-size ones (MTU %u) are lost",
                            endpoint_interface(inventory, endpoint)->mtu);
    default:
        return arena_format(arena, "no answer on TCP port %u in %.1f s", port, seconds);
    }
}

static const char *describe_miss(struct planner *planner, size_t node, size_t endpoint, enum path path)
{
    const struct failure_count *paths = planner->results[node][endpoint].paths;
    struct text text = text_new(planner->arena);

    if (paths[PATH_ROUTED].missed > 0)
        path = PATH_ROUTED;
    text_add(&text, "%s -> %s  %s", node_inventory(planner, paths[path].from)->name,
             node_inventory(planner, node)->name, describe_result(planner, node, endpoint, path));
    if (path == PATH_BOUND)
        text_add(&text, " from this network's own source address");
    if (paths[path].missed > 1)
        text_add(&text, " (and from %u more)", paths[path].missed - 1);
    return text.string;
}

const char *describe_failure(struct planner *planner, size_t node, size_t endpoint, enum path path)
{
    const struct inventory *inventory = node_inventory(planner, node);
    const struct address *address = &inventory->endpoints[endpoint].address;
    const struct endpoint_target *target = &planner->targets->endpoints[node][endpoint];
    struct arena *arena = planner->arena;
    const char *what = NULL;

    switch (target->status) {
    case ENDPOINT_DUPLICATE:
        what = arena_format(arena, "%s and %s both have the address %s", inventory->name,
                            node_inventory(planner, target->twin)->name, address_host(address).text);
        break;
    case ENDPOINT_NO_CARRIER:
        what = arena_format(arena, "%s  the link has no carrier", inventory->name);
        break;
    case ENDPOINT_LOOPBACK:
        what = arena_format(arena, "%s  loopback does not leave the node", inventory->name);
        break;
    case ENDPOINT_UNTESTED:
        what = arena_format(arena, "%s  not tested", inventory->name);
        break;
    case ENDPOINT_FORBIDDEN:
        what = arena_format(arena, "%s  the site rules it out", inventory->name);
        break;
    case ENDPOINT_PROBED:
        what = describe_miss(planner, node, endpoint, path);
        break;
    }
    return arena_format(arena, "%s  %s  %s", endpoint_interface(inventory, endpoint)->name,
                        address_subnet(address).text, what);
}
