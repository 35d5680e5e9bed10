#include "core/prove/gauge.h"

#include "core/base/clock.h"
#include "core/base/file.h"

#include <poll.h>
#include <time.h>

#include <linux/tcp.h>

enum { PINGS = 16, PING = 'p', STREAM = 's' };

/* Both are in network byte order. */
struct terms {
    uint32_t stream_ms, patience_ms;
};

struct receipt {
    uint32_t kbps, was_busy;
};

uint32_t gauge_duration_ms(const struct gauge_order *order)
{
    return 2 * (order->patience_ms + order->stream_ms);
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

static bool ping(int fd, const struct gauge_order *order, int64_t deadline, struct reading *reading)
{
    const int64_t enough = now_ms() + order->stream_ms / 4;
    char byte = PING;

    reading->round_trip_ns = UINT32_MAX;
    for (int i = 0; i < PINGS && (i < 2 || now_ms() < enough); i++) {
        const int64_t sent = now_us();

        if (!send_whole(fd, &byte, 1, deadline) || !receive_whole(fd, &byte, 1, deadline))
            return false;
        reading->round_trip_ns = (uint32_t)SMALLER(reading->round_trip_ns, (now_us() - sent) * 1000);
    }
    return true;
}

static bool send_stream(int fd, int64_t deadline, struct reading *reading)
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
    reading->kbps = ntohl(receipt.kbps);
    reading->cpu_bound =
        receipt.was_busy || 2 * (own_cpu_us() - cpu) > took || 5 * (network_limited_us(fd) - limited) < 4 * took;
    return reading->kbps > 0;
}

static void gauge_tcp(int fd, const struct gauge_order *order, struct reading *reading)
{
    const struct terms terms = {htonl(order->stream_ms), htonl(order->patience_ms)};
    const int64_t deadline = now_ms() + order->patience_ms + 2 * (int64_t)order->stream_ms;

    if (send_whole(fd, &terms, sizeof terms, deadline) && ping(fd, order, deadline, reading) &&
        send_stream(fd, deadline, reading))
        reading->result = READING_TAKEN;
    reset_on_close(fd);
    close_fd(&fd);
}

static void gauge_rdma(const struct gauge *gauge, int fd, struct reading *reading)
{
    const struct gauge_order *order = &gauge->order;
    struct trial trial = {.node = gauge->rdma,
                          .fd = fd,
                          .outcome = {order->way.to, order->from, order->to},
                          .stream_ms = order->stream_ms};

    trial_call(&trial);
    *reading = trial.reading;
    if (trial.outcome.result != RDMA_UNTESTED)
        reading->result = trial.outcome.result == RDMA_PASSED ? READING_TAKEN : READING_FAILED;
}

static void call_ended(struct call *call)
{
    (void)call;
}

void gauge_call(void *context)
{
    struct gauge *gauge = context;
    const struct gauge_order *order = &gauge->order;
    const int64_t deadline = now_ms() + order->patience_ms;
    struct call call = {.ended = call_ended};
    struct error ignored;
    struct loop loop;

    gauge->reading = (struct reading){READING_UNTESTED};
    if (!loop_open(&loop, &ignored))
        return;
    call_start(&call, &loop, gauge->secret, &order->way, order->rdma ? PURPOSE_RDMA : PURPOSE_GAUGE, 0);
    while (call_is_active(&call) && loop_turn(&loop, deadline))
        continue;
    call_stop(&call);
    loop_close(&loop);
    /* A failure of TCP says nothing about RDMA. */
    if (!order->rdma && !call.local_errno)
        gauge->reading.result = READING_FAILED;
    if (call.result == RESULT_PASSED && order->rdma)
        gauge_rdma(gauge, call.kept_fd, &gauge->reading);
    else if (call.result == RESULT_PASSED)
        gauge_tcp(call.kept_fd, order, &gauge->reading);
}

struct mark {
    int64_t us;
    size_t bytes; /* so far */
};

/* From one arrival to another, once the first quarter has taken up TCP's slow start and a shaper's burst. */
static struct receipt receive_stream(int fd, const struct terms *terms)
{
    const int64_t patience_ends = now_ms() + terms->patience_ms, length_us = 1000 * (int64_t)terms->stream_ms;
    size_t endless = SIZE_MAX;

    if (!wait_for_fd(fd, POLLIN, patience_ends))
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

void gauge_answer(void *context)
{
    struct gauge *gauge = context;
    const int64_t deadline = now_ms() + gauge->order.patience_ms;
    struct terms terms;
    char byte = PING;
    bool connected = receive_whole(gauge->fd, &terms, sizeof terms, deadline);

    while (connected && byte == PING)
        connected =
            receive_whole(gauge->fd, &byte, 1, deadline) && (byte != PING || send_whole(gauge->fd, &byte, 1, deadline));
    if (connected) {
        terms = (struct terms){ntohl(terms.stream_ms), ntohl(terms.patience_ms)};
        const struct receipt receipt = receive_stream(gauge->fd, &terms);

        /* The caller hangs up first: closing on unread bytes would reset the connection, and lose the receipt. */
        send_whole(gauge->fd, &receipt, sizeof receipt, now_ms() + terms.patience_ms);
        wait_for_fd(gauge->fd, POLLRDHUP, now_ms() + terms.patience_ms);
    }
    close_fd(&gauge->fd);
}
