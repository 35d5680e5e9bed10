/* One node's RDMA probes. It probes the peers with higher node numbers, and one probe covers both directions. */
#pragma once

#include "core/probe/prober.h"

enum probe_role {
    ROLE_EXPECTED,    /* the ports at one position, with the GIDs that the job would use */
    ROLE_ALTERNATIVE, /* other GIDs or ports, where those fail */
    ROLE_WIRING,      /* from one rail to another, which fails on many healthy clusters */
};

struct rdma_probe {
    struct rail_peer *peer;
    struct rdma_outcome outcome;
    enum probe_role role;
    bool standby, running, has_alternatives;
    uint32_t tries;
    int64_t started_ms; /* of its latest try */
    struct link_test test;
};

struct rail_peer {
    struct prober *prober;
    const struct peer_info *info;
    enum transport_id transport;
    struct destination path; /* its port is 0 until a TCP probe has passed */
    struct rdma_probe **probes;
    size_t probe_count;
    bool has_searched;
};

/* pairs.c: which ports are probed. */
void add_first_probes(struct rail_peer *peer);
void add_other_gids(struct rdma_probe *expected);
void add_other_ports(struct rail_peer *peer);
