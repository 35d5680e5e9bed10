/* The third stage, on one node: probes every address of every peer, side by side, until it is stopped. */
#pragma once

#include "core/base/arena.h"
#include "core/prove/names.h"
#include "core/prove/rdma/rail_prover.h"
#include "core/prove/timer.h"

/* The first call is kept for a link that is merely slow, while fresh ones make up for lost packets. */
struct probe {
    struct prover *prover;
    struct destination destination;
    const struct card_address *address;
    enum path path;
    enum result result;
    struct call first, latest;
};

struct prover {
    struct arena *arena;
    struct loop *loop;
    const struct secret *secret;
    const struct card *self, *peers;
    size_t peer_count;

    struct probe *probes;
    size_t probe_count, settled;
    struct watch retry;
    int64_t started_ms;
    struct transfer_timer timer;
    struct name_check names;
    struct rail_prover rails;

    uint32_t verdict; /* as heard from a peer; 0 until then */
    int local_errno;  /* set once this node could not probe, which is no evidence about the network */
};

/* The caller fills in the first six members, and prepares `rails`. The first peer is the next node. */
bool prover_start(struct prover *prover, bool check_names);

/* Whether more time could not change the evidence. */
bool prover_is_settled(const struct prover *prover);
struct evidence prover_evidence(const struct prover *prover, struct arena *arena);
void prover_stop(struct prover *prover);

/* Asks each peer for the step's verdict, by a way that was proven. */
void prover_ask_verdict(struct prover *prover);
