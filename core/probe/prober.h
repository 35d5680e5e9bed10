/* The third stage, on one node: probes every address of every peer, side by side, until it is stopped. */
#pragma once

#include "core/probe/names.h"
#include "core/probe/rdma/rail_prober.h"
#include "core/probe/speed_ranking.h"
#include "core/runtime/arena.h"

/* The first call is kept for a link that is merely slow, while fresh ones make up for lost packets. */
struct probe {
    struct prober *prober;
    struct destination destination;
    const struct peer_address *address;
    enum path path;
    enum result result;
    struct call_error error;
    struct call first, latest;
};

struct prober {
    struct arena *arena;
    struct loop *loop;
    const struct secret *secret;
    const struct peer_info *self, *peers;
    size_t peer_count;

    struct probe *probes;
    size_t probe_count, settled;
    struct watch retry;
    int64_t started_ms;
    struct transfer_timer timer;
    struct name_check names;
    struct rail_prober rails;

    uint32_t verdict; /* as heard from a peer; 0 until then */
    int local_errno;  /* set once this node could not probe, which is no evidence about the network */
};

/* The caller fills in the first six members, and prepares `rails`. The first peer is the next node. */
bool prober_start(struct prober *prober, bool check_names);

/* Whether more time could not change the evidence. */
bool prober_is_settled(const struct prober *prober);
struct probe_results prober_results(const struct prober *prober, struct arena *arena);
void prober_stop(struct prober *prober);

/* Asks each peer for the step's verdict, by a way that was proven. */
void prober_ask_verdict(struct prober *prober);
