/* Measures one direction of one link, for `check`: some round trips, and then a stream for a set time. */
#pragma once

#include "core/prove/call.h"
#include "core/prove/rdma/trial.h"

struct gauge_order {
    struct destination way; /* over RDMA, the TCP path that sets the connection up */
    bool rdma;
    struct rdma_end from, to;
    uint32_t stream_ms;
    uint32_t patience_ms; /* for any one thing that the other end is to do */
};

struct gauge {
    struct chore chore;
    const struct secret *secret;
    struct rdma_node *rdma;
    struct gauge_order order;
    struct reading reading;
    int fd; /* for the answering end, which closes it */
};

/* Both are a chore's work on a gauge. */
void gauge_call(void *context);
void gauge_answer(void *context);

/* The longest that an order can take. */
uint32_t gauge_duration_ms(const struct gauge_order *order);
