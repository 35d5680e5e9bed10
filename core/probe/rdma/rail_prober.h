/*
 * Proves the RDMA rails to the peers with higher numbers; a trial shows both directions. It first tries the pairs of
 * ports that the coordinator expects, with the job's own GIDs. Where those fail, it tries other GIDs and other
 * partners.
 */
#pragma once

#include "core/probe/connection.h"
#include "core/probe/rdma/rdma_probe.h"

struct attempt {
    struct rail_prober *prober;
    struct peer_rails *peer;
    struct rdma_outcome outcome; /* RDMA_UNTESTED until a trial says otherwise */
    bool expected, running;
    uint32_t tries;
    struct call call;
    struct rdma_probe rdma_probe;
};

struct peer_rails {
    const struct peer_info *peer_info;
    struct destination way; /* a proven TCP path; its port is 0 until there is one */
    bool widened;
};

struct rail_prober {
    struct arena *arena;
    struct loop *loop;
    const struct secret *secret;
    const struct peer_info *self;
    struct rdma_node node;

    struct peer_rails *peers;
    size_t peer_count;
    struct attempt **attempts;
    size_t attempt_count, running;
};

/* The caller fills in the first five members. */
void rail_prober_start(struct rail_prober *prober, const struct peer_info *peers, size_t peer_count);
void rail_prober_use_way(struct rail_prober *prober, const struct destination *way);

/* Starts the trials that are due. A retry also repeats those that failed. */
void rail_prober_run(struct rail_prober *prober, bool retry);

/* Answers another node's trial, and takes the connection over. */
void rail_prober_answer(struct rail_prober *prober, int fd);

/* Busy until each attempt has had its fair tries, and settled once all expected ones have passed. */
bool rail_prober_is_busy(const struct rail_prober *prober);
bool rail_prober_is_settled(const struct rail_prober *prober);
void rail_prober_results(const struct rail_prober *prober, struct arena *arena, struct probe_results *probe_results);
void rail_prober_stop(struct rail_prober *prober);
