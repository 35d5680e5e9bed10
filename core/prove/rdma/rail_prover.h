/*
 * Proves the RDMA rails to the peers with higher numbers; a trial shows both directions. It first tries the pairs of
 * ports that the coordinator expects, with the job's own GIDs. Where those fail, it tries other GIDs and other
 * partners.
 */
#pragma once

#include "core/prove/call.h"
#include "core/prove/rdma/trial.h"

struct attempt {
    struct rail_prover *prover;
    struct peer_rails *peer;
    struct rdma_outcome outcome; /* RDMA_UNTESTED until a trial says otherwise */
    bool expected, running;
    uint32_t tries;
    struct call call;
    struct trial trial;
};

struct peer_rails {
    const struct card *card;
    struct destination way; /* a proven TCP path; its port is 0 until there is one */
    bool widened;
};

struct rail_prover {
    struct arena *arena;
    struct loop *loop;
    const struct secret *secret;
    const struct card *self;
    struct rdma_node node;

    struct peer_rails *peers;
    size_t peer_count;
    struct attempt **attempts;
    size_t attempt_count, running;
};

/* The caller fills in the first five members. */
void rail_prover_start(struct rail_prover *prover, const struct card *peers, size_t peer_count);
void rail_prover_use_way(struct rail_prover *prover, const struct destination *way);

/* Starts the trials that are due. A retry also repeats those that failed. */
void rail_prover_run(struct rail_prover *prover, bool retry);

/* Answers another node's trial, and takes the connection over. */
void rail_prover_answer(struct rail_prover *prover, int fd);

/* Busy until each attempt has had its fair tries, and settled once all expected ones have passed. */
bool rail_prover_is_busy(const struct rail_prover *prover);
bool rail_prover_is_settled(const struct rail_prover *prover);
void rail_prover_evidence(const struct rail_prover *prover, struct arena *arena, struct evidence *evidence);
void rail_prover_stop(struct rail_prover *prover);
