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
