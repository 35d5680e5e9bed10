/*
 * Probes the RDMA rails to the peers with higher node numbers; one probe covers both directions. It first tries the
 * port pairs that the coordinator expects to work, with the job's GIDs. Where those fail, it tries other GIDs and
 * ports.
 */
#pragma once

#include "core/probe/link_test.h"

struct rail_prober {
    const struct link_tester *tester;
    const struct peer_info *self;
    struct rail_peer *peers;
    size_t peer_count;
    struct rdma_probe **probes;
    size_t probe_count, running;
    bool stopped;
};

/* The caller sets the first two members. */
void rail_prober_start(struct rail_prober *prober, const struct peer_info *peers, size_t peer_count);
/* A peer's probes wait for a TCP path to it that has passed. */
void rail_prober_add_path(struct rail_prober *prober, const struct destination *path);
/* Starts the probes that are due. A retry also repeats those that failed. */
void rail_prober_run(struct rail_prober *prober, bool retry);
/* Whether every probe has had its tries, and none of the expected ones has failed. */
bool rail_prober_is_settled(const struct rail_prober *prober);
void rail_prober_results(const struct rail_prober *prober, struct arena *arena, struct probe_results *results);
void rail_prober_stop(struct rail_prober *prober);
