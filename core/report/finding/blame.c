#include "core/report/finding/blame.h"

enum blame_scope blame_scope(enum finding_kind kind)
{
    switch (kind) {
    case FINDING_NO_NETWORK:
    case FINDING_NET_UNUSABLE:
    case FINDING_NETWORK_FALLBACK:
    case FINDING_MTU_BLACK_HOLE:
    case FINDING_PACKET_LOSS:
    case FINDING_RDMA_FALLBACK:
    case FINDING_RAIL_LOST:
    case FINDING_LIBFABRIC_FAILED:
    case FINDING_LINK_LOST:
        return BLAME_LINK;
    case FINDING_NOT_CHECKED:
    case FINDING_HOST_UNUSABLE:
    case FINDING_RDMA_SLOW_LINK:
    case FINDING_GPU_MISSING:
    case FINDING_NO_FABRIC_MANAGER:
    case FINDING_NODE_LOST:
    case FINDING_RANK_DIED:
        return BLAME_NODE;
    case FINDING_DEAD_INTERFACE:
    case FINDING_ROUTE_ORDER:
    case FINDING_SHARED_SUBNET:
    case FINDING_SECOND_ADDRESS:
    case FINDING_LOOPBACK_HOST_NAME:
    case FINDING_RDMA_MTU:
    case FINDING_NO_VERBS:
    case FINDING_SMALL_SHM:
    case FINDING_NO_GPUDIRECT:
    case FINDING_ACS:
        return BLAME_SETUP;
    default:
        return BLAME_NOBODY;
    }
}

static bool is_blame_certain(const struct finding *finding)
{
    const enum blame_scope scope = blame_scope(finding->kind);

    if (finding->kind == FINDING_NOT_CHECKED)
        return finding->is_own_error;
    if (finding->kind == FINDING_RANK_DIED)
        return finding->summary.kind == FACT_RANK_GPU_FAILED;
    if (finding->summary.kind == FACT_PATH_LOST || finding->summary.kind == FACT_CONNECTION_LOST)
        return false;
    if (scope == BLAME_LINK || finding->kind == FINDING_DEAD_INTERFACE)
        return !finding->on_all_nodes;
    return scope != BLAME_NOBODY;
}

struct strings nodes_at_fault(const struct finding *finding)
{
    return is_blame_certain(finding) ? finding->nodes : (struct strings){0};
}

static bool has_pair(const struct node_pair *pairs, size_t count, const char *one, const char *other)
{
    for (const struct node_pair *pair = pairs; pair < pairs + count; pair++)
        if (streq(pair->first, one) ? streq(pair->second, other)
                                    : streq(pair->first, other) && streq(pair->second, one))
            return true;
    return false;
}

size_t failed_pairs(const struct finding *finding, struct node_pair pairs[MAX_NODE_PAIRS])
{
    size_t count = 0;

    if (blame_scope(finding->kind) != BLAME_LINK)
        return 0;
    for (; count < SMALLER(finding->pair_count, MAX_NODE_PAIRS); count++)
        pairs[count] = finding->pairs[count];
    if (count > 0 || nodes_at_fault(finding).count > 0)
        return count;
    for (size_t i = 0; i < SMALLER(finding->detail_count, MAX_NODE_PAIRS); i++) {
        const struct fact *fact = &finding->details[i];

        if (fact->node && fact->peer && !has_pair(pairs, count, fact->node, fact->peer))
            pairs[count++] = (struct node_pair){fact->node, fact->peer};
    }
    return count;
}
