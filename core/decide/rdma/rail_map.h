/* Which RDMA ports of the nodes are expected to reach each other, and with which GIDs. */
#pragma once

#include "core/decide/step.h"

struct port_spot {
    uint32_t rail;    /* ports with one number are expected to be connected; 0 for one that has no partner */
    uint32_t own_gid; /* the one that NCCL would take, or NO_GID */
    bool forbidden;   /* by the site */
};

struct rail_map {
    struct port_spot **spots; /* by node, then by port */
    size_t reference;         /* the node with the most active ports; a rail's number is its port there, plus 1 */
    const char *untested;     /* why no RDMA probe is sent, if so */
    size_t untested_node;
    bool foreign; /* the job uses a fabric through something other than plain verbs */
};

struct rail_map rail_map_draw(struct arena *arena, const struct step *step);
void rail_map_card(struct arena *arena, const struct step *step, const struct rail_map *map, struct card *card);

/* The GID that NCCL 2.21 and later takes by itself in a family. */
uint32_t nccl_gid(const struct survey *survey, const struct rdma_port *port, uint8_t family);
