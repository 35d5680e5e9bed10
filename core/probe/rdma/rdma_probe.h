/*
 * One try of one pair of ports. Over a TCP connection that has proven the secret, the two ends swap their queue
 * pairs' addresses. Then the caller sends a message by RDMA, and the other end sends it back changed.
 */
#pragma once

#include "core/model/probe.h"
#include "core/probe/rdma/verbs.h"
#include "core/runtime/loop.h"

#include <stdatomic.h>

/* What all of a node's trials share. They only read it. */
struct rdma_node {
    const struct verbs_port *ports;
    size_t port_count;
    struct verbs_class class;
    uint32_t rdma_probe_ms, deadline_ms;
    atomic_bool stopping;
};

struct rdma_probe {
    struct loop_worker worker;
    struct rdma_node *node;
    int fd; /* the trial closes it */
    struct rdma_outcome outcome;
    uint32_t stream_ms; /* for `check`: measure the link for this long, in place of the one message */
    struct measurement measurement;
};

/* Both are a chore's work on a trial. The first reads the pair from `outcome`, and leaves the result there. */
void rdma_probe_call(void *context);
void rdma_probe_answer(void *context);

/* stream.c */
enum rdma_result rdma_probe_stream(struct rdma_probe *rdma_probe, struct verbs_link *link,
                                   const struct verbs_address *peer);
