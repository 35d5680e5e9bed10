/* Measures a connected link with RDMA writes, which need nothing of the other end's CPU. */
#include "core/probe/rdma/rdma_probe.h"

#include "core/util/clock.h"

enum { PINGS = 16, WRITES_A_BATCH = WRITE_DEPTH / 4 };

static bool await_batch(struct verbs_link *link, int64_t deadline)
{
    enum arrival arrival = ARRIVAL_NOT_YET;

    while ((arrival = verbs_link_poll(link)) == ARRIVAL_NOT_YET && now_ms() < deadline)
        continue;
    return arrival == ARRIVAL_DONE;
}

enum rdma_result rdma_probe_stream(struct rdma_probe *rdma_probe, struct verbs_link *link,
                                   const struct verbs_address *peer)
{
    const int64_t deadline = now_ms() + rdma_probe->node->deadline_ms;
    struct measurement *measurement = &rdma_probe->measurement;
    uint64_t batches = 0;

    measurement->round_trip_ns = UINT32_MAX;
    for (int i = 0; i < PINGS; i++) {
        const int64_t sent = now_ns();

        if (!verbs_link_write(link, peer, 1, 1))
            return RDMA_UNTESTED;
        if (!await_batch(link, deadline))
            return RDMA_SILENT;
        measurement->round_trip_ns = (uint32_t)SMALLER(measurement->round_trip_ns, now_ns() - sent);
    }

    const int64_t started = now_us();
    for (int open = 0; batches == 0 || now_us() - started < 1000 * (int64_t)rdma_probe->stream_ms; open--, batches++) {
        for (; open < WRITE_DEPTH / WRITES_A_BATCH; open++)
            if (!verbs_link_write(link, peer, WRITES_A_BATCH, 2 * RDMA_MESSAGE_SIZE))
                return RDMA_UNTESTED;
        if (!await_batch(link, deadline + rdma_probe->stream_ms))
            return RDMA_SILENT;
    }
    const uint64_t bytes = batches * WRITES_A_BATCH * 2 * RDMA_MESSAGE_SIZE;
    measurement->kbps = (uint32_t)SMALLER(8000 * bytes / (uint64_t)(now_us() - started), UINT32_MAX);
    return RDMA_PASSED;
}
