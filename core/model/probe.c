#include "core/model/probe.h"

#include <string.h>

struct call_error errno_error(const char *call, int code)
{
    return (struct call_error){call, (uint32_t)code, code ? strerror(code) : "connection closed by the peer"};
}

bool same_end(struct rdma_end a, struct rdma_end b)
{
    return a.port == b.port && a.gid == b.gid;
}

/* In a large step the distances double, so that the probes cross every rack boundary in the node list. */
size_t choose_peers(size_t node, size_t node_count, size_t peers[MAX_PEERS])
{
    size_t count = 0;

    for (size_t distance = 1; distance <= node_count / 2; distance += node_count <= ALL_PAIRS_NODES ? 1 : distance) {
        peers[count++] = (node + distance) % node_count;
        if (2 * distance < node_count)
            peers[count++] = (node + node_count - distance) % node_count;
    }
    return count;
}

static bool failed_before(const struct probe_failure *failure, const struct probe_results *before)
{
    for (size_t i = 0; i < before->failure_count; i++)
        if (before->failures[i].node == failure->node && before->failures[i].endpoint == failure->endpoint &&
            before->failures[i].path == failure->path)
            return true;
    return false;
}

static bool rdma_failed_before(const struct rdma_outcome *outcome, const struct probe_results *before)
{
    for (size_t i = 0; i < before->rdma_outcome_count; i++) {
        const struct rdma_outcome *old = &before->rdma_outcomes[i];

        if (old->result != RDMA_PASSED && old->node == outcome->node && old->from.port == outcome->from.port &&
            old->to.port == outcome->to.port)
            return true;
    }
    return false;
}

static bool is_poor(const struct rate *rate)
{
    return rate->slow || rate->loss_percent > 0;
}

static bool was_poor(uint32_t interface, const struct probe_results *before)
{
    for (size_t i = 0; i < before->rate_count; i++)
        if (before->rates[i].interface == interface && is_poor(&before->rates[i]))
            return true;
    return false;
}

bool has_new_fault(const struct probe_results *now, const struct probe_results *before)
{
    bool found = false;

    for (size_t i = 0; i < now->failure_count; i++)
        found |= !failed_before(&now->failures[i], before);
    for (size_t i = 0; i < now->rdma_outcome_count; i++)
        found |= now->rdma_outcomes[i].result != RDMA_PASSED && !rdma_failed_before(&now->rdma_outcomes[i], before);
    for (size_t i = 0; i < now->rate_count; i++)
        found |= is_poor(&now->rates[i]) && !was_poor(now->rates[i].interface, before);
    return found;
}
