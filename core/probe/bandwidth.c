#include "core/probe/bandwidth.h"

#include "core/util/clock.h"
#include "core/util/os/file.h"

#include <poll.h>
#include <time.h>

#include <linux/tcp.h>

enum { PINGS = 16, PING = 'p', STREAM = 's' };

/* Both are in network byte order. */
struct terms {
    uint32_t stream_ms, timeout_ms;
};

struct receipt {
    uint32_t kbps, was_busy;
};

uint32_t bandwidth_test_duration_ms(const struct bandwidth_test_order *order)
{
    return 2 * (order->timeout_ms + order->stream_ms);
}

static int64_t own_cpu_us(void)
{
    struct timespec used;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (int64_t)used.tv_sec * 1000000 + used.tv_nsec / 1000;
}

/* How long the socket has had data that only the network held back. */
static int64_t network_limited_us(int fd)
{
    struct tcp_info info = {0};
    socklen_t size = sizeof info;

    getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size);
    return (int64_t)(info.tcpi_busy_time - info.tcpi_rwnd_limited - info.tcpi_sndbuf_limited);
}

static bool ping(int fd, const struct bandwidth_test_order *order, int64_t deadline, struct measurement *measurement)
{
    const int64_t enough = now_ms() + order->stream_ms / 4;
    char byte = PING;

    measurement->round_trip_ns = UINT32_MAX;
    for (int i = 0; i < PINGS && (i < 2 || now_ms() < enough); i++) {
        const int64_t sent = now_us();

        if (!send_whole(fd, &byte, 1, deadline) || !receive_whole(fd, &byte, 1, deadline))
            return false;
        measurement->round_trip_ns = (uint32_t)SMALLER(measurement->round_trip_ns, (now_us() - sent) * 1000);
    }
    return true;
}

static bool send_stream(int fd, int64_t deadline, struct measurement *measurement)
{
    const int64_t started = now_us(), cpu = own_cpu_us(), limited = network_limited_us(fd);
    struct pollfd socket = {.fd = fd, .events = POLLIN | POLLOUT};
    struct receipt receipt;
    size_t endless = SIZE_MAX;

    if (!send_whole(fd, &(const char){STREAM}, 1, deadline))
        return false;
    while (now_ms() < deadline && poll(&socket, 1, ms_until(deadline)) > 0 && socket.revents == POLLOUT &&
           send_filler(fd, &endless))
        continue;
    if (!receive_whole(fd, &receipt, sizeof receipt, deadline))
        return false;

    const int64_t took = now_us() - started;
    measurement->kbps = ntohl(receipt.kbps);
    measurement->cpu_bound =
        receipt.was_busy || 2 * (own_cpu_us() - cpu) > took || 5 * (network_limited_us(fd) - limited) < 4 * took;
    return measurement->kbps > 0;
}

static void bandwidth_test_tcp(int fd, const struct bandwidth_test_order *order, struct measurement *measurement)
{
    const struct terms terms = {htonl(order->stream_ms), htonl(order->timeout_ms)};
    const int64_t deadline = now_ms() + order->timeout_ms + 2 * (int64_t)order->stream_ms;

    if (send_whole(fd, &terms, sizeof terms, deadline) && ping(fd, order, deadline, measurement) &&
        send_stream(fd, deadline, measurement))
        measurement->result = MEASUREMENT_TAKEN;
    reset_on_close(fd);
    close_fd(&fd);
}

static void bandwidth_test_rdma(const struct bandwidth_test *bandwidth_test, int fd, struct measurement *measurement)
{
    const struct bandwidth_test_order *order = &bandwidth_test->order;
    struct rdma_probe rdma_probe = {.node = bandwidth_test->rdma,
                                    .fd = fd,
                                    .outcome = {order->way.to, order->from, order->to},
                                    .stream_ms = order->stream_ms};

    rdma_probe_call(&rdma_probe);
    *measurement = rdma_probe.measurement;
    measurement->error = rdma_probe.outcome.error;
    if (rdma_probe.outcome.result != RDMA_UNTESTED)
        measurement->result = rdma_probe.outcome.result == RDMA_PASSED ? MEASUREMENT_TAKEN : MEASUREMENT_FAILED;
}

static void call_ended(struct call *call)
{
    (void)call;
}

void bandwidth_test_call(void *context)
{
    struct bandwidth_test *bandwidth_test = context;
    const struct bandwidth_test_order *order = &bandwidth_test->order;
    const int64_t deadline = now_ms() + order->timeout_ms;
    struct call call = {.ended = call_ended};
    struct error ignored;
    struct loop loop;

    bandwidth_test->measurement = (struct measurement){MEASUREMENT_UNTESTED};
    if (!loop_open(&loop, &ignored))
        return;
    call_start(&call, &loop, bandwidth_test->secret, &order->way, order->rdma ? PURPOSE_RDMA : PURPOSE_BANDWIDTH_TEST,
               0);
    while (call_is_active(&call) && loop_turn(&loop, deadline))
        continue;
    call_stop(&call);
    loop_close(&loop);
    bandwidth_test->measurement.error = call.error;
    /* A failure of TCP says nothing about RDMA. */
    if (!order->rdma && !call.local_errno)
        bandwidth_test->measurement.result = MEASUREMENT_FAILED;
    if (call.result == RESULT_PASSED && order->rdma)
        bandwidth_test_rdma(bandwidth_test, call.kept_fd, &bandwidth_test->measurement);
    else if (call.result == RESULT_PASSED)
        bandwidth_test_tcp(call.kept_fd, order, &bandwidth_test->measurement);
}

struct mark {
    int64_t us;
    size_t bytes; /* so far */
};

/* From one arrival to another, once the first quarter has taken up TCP's slow start and a shaper's burst. */
static struct receipt receive_stream(int fd, const struct terms *terms)
{
    const int64_t timeout_ends = now_ms() + terms->timeout_ms, length_us = 1000 * (int64_t)terms->stream_ms;
    size_t endless = SIZE_MAX;

    if (!wait_for_fd(fd, POLLIN, timeout_ends))
        return (struct receipt){0};

    const int64_t started = now_us(), cpu = own_cpu_us();
    struct mark first = {started}, last = first;
    /* On a very slow link the arrivals are far apart, and the last one comes late. */
    while (last.us - started < length_us && wait_for_fd(fd, POLLIN, (started + 2 * length_us) / 1000) &&
           discard_filler(fd, &endless)) {
        last = (struct mark){now_us(), SIZE_MAX - endless};
        if (first.us - started < length_us / 4)
            first = last;
    }
    if (last.us - first.us < length_us / 4) {
        first = (struct mark){started};
        last.us = now_us();
    }
    const uint64_t kbps = 8000 * (last.bytes - first.bytes) / (uint64_t)LARGER(last.us - first.us, 1);
    return (struct receipt){htonl((uint32_t)SMALLER(kbps, UINT32_MAX)), 2 * (own_cpu_us() - cpu) > now_us() - started};
}

void bandwidth_test_answer(void *context)
{
    struct bandwidth_test *bandwidth_test = context;
    const int64_t deadline = now_ms() + bandwidth_test->order.timeout_ms;
    struct terms terms;
    char byte = PING;
    bool connected = receive_whole(bandwidth_test->fd, &terms, sizeof terms, deadline);

    while (connected && byte == PING)
        connected = receive_whole(bandwidth_test->fd, &byte, 1, deadline) &&
                    (byte != PING || send_whole(bandwidth_test->fd, &byte, 1, deadline));
    if (connected) {
        terms = (struct terms){ntohl(terms.stream_ms), ntohl(terms.timeout_ms)};
        const struct receipt receipt = receive_stream(bandwidth_test->fd, &terms);

        /* The caller hangs up first: closing on unread bytes would reset the connection, and lose the receipt. */
        send_whole(bandwidth_test->fd, &receipt, sizeof receipt, now_ms() + terms.timeout_ms);
        wait_for_fd(bandwidth_test->fd, POLLRDHUP, now_ms() + terms.timeout_ms);
    }
    close_fd(&bandwidth_test->fd);
}
