/* One node's probes: it tests every address of every peer in parallel, until it is stopped. */
#pragma once

#include "core/probe/rail_prober.h"
#include "core/probe/speed_ranking.h"

struct prober {
    struct arena *arena;
    struct loop *loop;
    const struct secret *secret;
    const struct peer_info *self, *peers;
    size_t peer_count;
    const struct link_tester *tester;

    struct probe *probes;
    size_t probe_count, settled;
    struct watch retry;
    int64_t started_ms;
    struct speed_ranking ranking;
    struct loop_worker resolver;
    struct bad_name *names; /* of all peers; the resolver fills in their addresses */
    size_t name_count;
    struct rail_prober rails;

    uint32_t verdict; /* as received from a peer; 0 until then */
    int local_errno;  /* set once this node could not probe, which is no evidence about the network */
};

/* The caller sets the members up to `tester`. The first peer is the next node. */
bool prober_start(struct prober *prober, bool check_names);

/* Whether more time could not change the results. */
bool prober_is_settled(const struct prober *prober);
struct probe_results prober_results(const struct prober *prober, struct arena *arena);
void prober_stop(struct prober *prober);

/* Asks each peer for the step's verdict, over a path that has passed. */
void prober_ask_verdict(struct prober *prober);
