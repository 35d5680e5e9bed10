/* Turns each node's misses into what is known about each address. */
#include "core/decide/decision.h"

static void count_miss(struct decision *decision, size_t from, const struct miss *miss)
{
    if (miss->node >= decision->step->node_count || miss->path >= PATHS || miss->result >= RESULT_PASSED ||
        miss->endpoint >= node_survey(decision, miss->node)->endpoint_count)
        return;
    struct tally *tally = &decision->proofs[miss->node][miss->endpoint].paths[miss->path];

    if (tally->missed++ == 0 || miss->result > tally->result) {
        tally->from = (uint32_t)from;
        tally->result = miss->result;
    }
}

void weigh_evidence(struct decision *decision)
{
    const struct step *step = decision->step;

    size_t peers[MAX_PEERS];

    decision->peer_count = choose_peers(0, step->node_count, peers);
    decision->proofs = ARENA_NEW(decision->arena, struct endpoint_proof *, step->node_count);
    for (size_t node = 0; node < step->node_count; node++)
        decision->proofs[node] =
            ARENA_NEW(decision->arena, struct endpoint_proof, step->nodes[node].survey.endpoint_count);
    for (size_t node = 0; node < step->node_count; node++)
        for (size_t i = 0; i < step->nodes[node].evidence.miss_count; i++)
            count_miss(decision, node, &step->nodes[node].evidence.misses[i]);
}

/* An address counts only if every peer reached it: one bad pair hangs the whole job. */
bool endpoint_passed(const struct decision *decision, size_t node, size_t endpoint, enum path path)
{
    const struct tally *paths = decision->proofs[node][endpoint].paths;

    return decision->map->spots[node][endpoint].standing == STANDING_PROBED && paths[PATH_ROUTED].missed == 0 &&
           paths[path].missed == 0;
}

bool endpoint_was_reached(const struct decision *decision, size_t node, size_t endpoint)
{
    return decision->map->spots[node][endpoint].standing == STANDING_PROBED &&
           decision->proofs[node][endpoint].paths[PATH_ROUTED].missed < decision->peer_count;
}

static const char *describe_result(struct decision *decision, size_t node, size_t endpoint, enum path path)
{
    const struct survey *survey = node_survey(decision, node);
    const struct address_text host = address_host(&survey->endpoints[endpoint].address);
    const unsigned port = path == PATH_MASTER ? survey->master_port : survey->probe_port;
    const double seconds = decision->step->probed_ms / 1000.0;
    struct arena *arena = decision->arena;

    switch (decision->proofs[node][endpoint].paths[path].result) {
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
                            endpoint_interface(survey, endpoint)->mtu);
    default:
        return arena_format(arena, "no answer on TCP port %u in %.1f s", port, seconds);
    }
}

static const char *describe_miss(struct decision *decision, size_t node, size_t endpoint, enum path path)
{
    const struct tally *paths = decision->proofs[node][endpoint].paths;
    struct text text = text_new(decision->arena);

    if (paths[PATH_ROUTED].missed > 0)
        path = PATH_ROUTED;
    text_add(&text, "%s -> %s  %s", node_survey(decision, paths[path].from)->name, node_survey(decision, node)->name,
             describe_result(decision, node, endpoint, path));
    if (path == PATH_BOUND)
        text_add(&text, " from this network's own source address");
    if (paths[path].missed > 1)
        text_add(&text, " (and from %u more)", paths[path].missed - 1);
    return text.string;
}

const char *describe_failure(struct decision *decision, size_t node, size_t endpoint, enum path path)
{
    const struct survey *survey = node_survey(decision, node);
    const struct address *address = &survey->endpoints[endpoint].address;
    const struct spot *spot = &decision->map->spots[node][endpoint];
    struct arena *arena = decision->arena;
    const char *what = NULL;

    switch (spot->standing) {
    case STANDING_DUPLICATE:
        what = arena_format(arena, "%s and %s both have the address %s", survey->name,
                            node_survey(decision, spot->twin)->name, address_host(address).text);
        break;
    case STANDING_NO_CARRIER:
        what = arena_format(arena, "%s  the link has no carrier", survey->name);
        break;
    case STANDING_LOOPBACK:
        what = arena_format(arena, "%s  loopback does not leave the node", survey->name);
        break;
    case STANDING_UNTESTED:
        what = arena_format(arena, "%s  not tested", survey->name);
        break;
    case STANDING_FORBIDDEN:
        what = arena_format(arena, "%s  the site rules it out", survey->name);
        break;
    case STANDING_PROBED:
        what = describe_miss(decision, node, endpoint, path);
        break;
    }
    return arena_format(arena, "%s  %s  %s", endpoint_interface(survey, endpoint)->name, address_subnet(address).text,
                        what);
}
