/* Measures one direction of one link, for `check`: some round trips, and then a stream for a set time. */
#pragma once

#include "core/probe/connection.h"
#include "core/probe/rdma/rdma_probe.h"

struct bandwidth_test_order {
    struct destination way; /* over RDMA, the TCP path that sets the connection up */
    bool rdma;
    struct rdma_end from, to;
    uint32_t stream_ms;
    uint32_t timeout_ms; /* for any one thing that the other end is to do */
};

struct bandwidth_test {
    struct loop_worker worker;
    const struct secret *secret;
    struct rdma_node *rdma;
    struct bandwidth_test_order order;
    struct measurement measurement;
    int fd; /* for the answering end, which closes it */
};

/* Both are a chore's work on a gauge. */
void bandwidth_test_call(void *context);
void bandwidth_test_answer(void *context);

/* The longest that an order can take. */
uint32_t bandwidth_test_duration_ms(const struct bandwidth_test_order *order);
