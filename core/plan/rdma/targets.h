/* Which RDMA ports of the nodes are expected to reach each other, and with which GIDs. */
#pragma once

#include "core/model/step.h"
#include "core/runtime/arena.h"

/* Whether a rail is used, or else why not. */
enum rail_verdict {
    RAIL_USED,
    RAIL_NOT_ALLOWED, /* by the job's settings */
    RAIL_NOT_PREFERRED,
    RAIL_OTHER_LAYER,
    RAIL_SLOWER,
    RAIL_OTHER_FABRIC,
    RAIL_OUT_OF_ORDER, /* this and the next are faults */
    RAIL_OTHER_GID,
};

/* What ranks a rail before anything is known about its wiring. */
struct rail_class {
    enum link_layer link_layer;
    uint32_t rate, gpu;
    bool preferred;
    enum rail_verdict verdict;
};

/* A place for a port that the nodes have in common, whatever each calls it. */
struct position {
    const struct inventory *inventory; /* of the node that `port` is from */
    const struct rdma_port *port;
    size_t active; /* on how many nodes */
    struct rail_class class;
    bool standby; /* it is outranked, and none of the job's lists names it */
};

struct port_target {
    uint32_t rail;    /* its position, counted from 1; 0 for a port that is not probed */
    uint32_t own_gid; /* the one that NCCL would take, or NO_GID */
    bool forbidden;   /* by the site */
};

struct rdma_targets {
    struct port_target **ports; /* by node, then by port */
    struct position *positions;
    size_t position_count;
    const char *untested; /* why no verbs probe is sent, if so */
    size_t untested_node;
    bool foreign; /* the job uses a fabric through something other than verbs' reliable connections */
};

struct rdma_targets find_rdma_targets(struct arena *arena, const struct step *step);
void rdma_targets_peer_info(struct arena *arena, const struct step *step, const struct rdma_targets *targets,
                            struct peer_info *peer_info);

/* pairing.c: gives each port its position. */
void pair_ports(struct arena *arena, const struct step *step, struct rdma_targets *targets);

/* choice.c: sets the verdict of those that are outranked. It skips those that already have one. */
void rank_classes(struct rail_class *classes, size_t count);

/* libfabric.c */
void libfabric_peer_info(struct arena *arena, const struct step *step, struct peer_info *peer_info);
