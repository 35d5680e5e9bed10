/* Old names, until core/agent, core/rpc and core/coordinator use link_test_request and responder_open. */
#pragma once

#include "core/probe/responder.h"

struct bandwidth_test_order {
    struct destination way;
    bool rdma;
    struct rdma_end from, to;
    uint32_t stream_ms, timeout_ms;
};

#define bandwidth_test_duration_ms(order) (2 * ((order)->timeout_ms + (order)->stream_ms))
#define responder_start(responder, loop, secret, hand_over, context) \
    ((void)(hand_over), responder_open(responder, loop, secret))
#define rail_prober_answer(rails, fd) ((void)0)
#define PURPOSE_RDMA PURPOSE_LINK_TEST
