/* Which RDMA ports of the nodes are expected to reach each other, and with which GIDs. */
#pragma once

#include "core/model/step.h"
#include "core/runtime/arena.h"

struct port_target {
    uint32_t rail;    /* ports with one number are expected to be connected; 0 for one that has no partner */
    uint32_t own_gid; /* the one that NCCL would take, or NO_GID */
    bool forbidden;   /* by the site */
};

struct rdma_targets {
    struct port_target **ports; /* by node, then by port */
    size_t reference;           /* the node with the most active ports; a rail's number is its port there, plus 1 */
    const char *untested;       /* why no RDMA probe is sent, if so */
    size_t untested_node;
    bool foreign; /* the job uses a fabric through something other than plain verbs */
};

struct rdma_targets find_rdma_targets(struct arena *arena, const struct step *step);
void rdma_targets_peer_info(struct arena *arena, const struct step *step, const struct rdma_targets *targets,
                            struct peer_info *peer_info);

/* The GID that NCCL 2.21 and later takes by itself in a family. */
uint32_t nccl_gid(const struct inventory *inventory, const struct rdma_port *port, uint8_t family);
