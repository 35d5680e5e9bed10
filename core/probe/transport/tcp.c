/* Tests the TCP connection itself. Each ping is one byte; after the STREAM byte, the rest is payload. */
#include "core/probe/transport/transport.h"

#include "core/util/clock.h"
#include "core/util/net/socket.h"

#include <errno.h>
#include <linux/sockios.h>
#include <linux/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <time.h>

enum { PING = 'p', STREAM = 's' };
enum {
    SEGMENT_SIZE = 16 * 1024,
    SMALL_SEGMENT_SIZE = 1024,
    LEAST_SEGMENTS = 64,
    PACED_BYTES_PER_SECOND = 10 * 1000 * 1000
};

/* The receiver's measurement, in network byte order. */
struct stream_report {
    uint32_t kbps, cpu_bound;
};

static int64_t thread_cpu_us(void)
{
    struct timespec used;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (int64_t)used.tv_sec * 1000000 + used.tv_nsec / 1000;
}

/* How long the socket has had data that only the network held back. */
static int64_t network_limited_us(int fd)
{
    struct tcp_info info = {0};

    getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    return (int64_t)(info.tcpi_busy_time - info.tcpi_rwnd_limited - info.tcpi_sndbuf_limited);
}

static struct tcp_counters read_counters(int fd)
{
    struct tcp_info info = {0};

    getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    /* A retransmission that arrived twice was no loss. */
    return (struct tcp_counters){(uint32_t)SMALLER(info.tcpi_delivery_rate * 8 / 1000000, UINT32_MAX),
                                 info.tcpi_data_segs_out,
                                 info.tcpi_total_retrans - SMALLER(info.tcpi_dsack_dups, info.tcpi_total_retrans)};
}

/* A virtual link loses a whole offloaded segment or none of it, so MSG_EOR makes many segments, to show any loss. */
static bool send_payload(const struct transport_link *link, size_t *left)
{
    static char filler[SEGMENT_SIZE];

    if (!link->stream_bytes)
        return send_filler(link->fd, left);
    const size_t segment = link->stream_bytes >= LEAST_SEGMENTS * SEGMENT_SIZE ? SEGMENT_SIZE : SMALL_SEGMENT_SIZE;
    const ssize_t sent = send(link->fd, filler, SMALLER(*left, segment), MSG_NOSIGNAL | MSG_EOR);

    *left -= (size_t)LARGER(sent, 0);
    return sent > 0 || errno == EAGAIN;
}

static bool tcp_ping(struct transport_link *link)
{
    char byte = PING;

    return link_send(link, &byte, 1) && link_receive(link, &byte, 1);
}

static bool tcp_stream(struct transport_link *link)
{
    const int64_t started = now_us(), cpu = thread_cpu_us(), limited = network_limited_us(link->fd);
    struct pollfd socket = {.fd = link->fd, .events = POLLIN | POLLOUT};
    struct stream_report report = {0};
    size_t left = link->stream_bytes ? link->stream_bytes : SIZE_MAX;
    int unacknowledged = 0;

    if (link->is_paced)
        setsockopt(link->fd, SOL_SOCKET, SO_MAX_PACING_RATE, &(const uint32_t){PACED_BYTES_PER_SECOND},
                   sizeof(uint32_t));
    if (!link_send(link, &(const char){STREAM}, 1))
        return false;
    while (left > 0 && now_ms() < link->deadline && poll(&socket, 1, ms_until(link->deadline)) >= 0 &&
           (!socket.revents || (socket.revents == POLLOUT && send_payload(link, &left))))
        continue;

    const bool reported = link_receive(link, &report, sizeof report);
    const int64_t took = now_us() - started;

    /* A transfer of a fixed size may be stopped before its end, so it is measured by what was acknowledged. */
    if (link->stream_bytes && link->result.error.code != ECONNRESET) {
        const size_t sent = link->stream_bytes - left;

        ioctl(link->fd, SIOCOUTQ, &unacknowledged);
        link->counters = read_counters(link->fd);
        link->measurement.kbps = rate_kbps(sent - SMALLER((size_t)unacknowledged, sent), took);
        /* One that ran out of time while it mostly waited for either process says nothing about the link. */
        return reported || 2 * (network_limited_us(link->fd) - limited) >= took ||
               link_fail(link, TRANSPORT_UNTESTED, errno_error("send", ETIMEDOUT));
    }
    link->measurement.kbps = ntohl(report.kbps);
    link->measurement.cpu_bound = report.cpu_bound || 2 * (thread_cpu_us() - cpu) > took ||
                                  5 * (network_limited_us(link->fd) - limited) < 4 * took;
    return reported && (report.kbps > 0 || link_fail(link, TRANSPORT_NO_REPLY, errno_error("send", ETIMEDOUT)));
}

/* The first quarter of the time does not count: it holds TCP's slow start and a traffic shaper's burst. */
static struct stream_report receive_stream(const struct transport_link *link)
{
    const int64_t started = now_us(), cpu = thread_cpu_us(), length_us = 1000 * (int64_t)link->stream_ms;
    const size_t size = link->stream_bytes ? link->stream_bytes : SIZE_MAX;
    size_t left = size, left_at_first = size;
    int64_t first = started, last = started;

    /* On a very slow link packets arrive far apart, so the last one may take twice the time. */
    while (left > 0 && last - started < length_us && wait_for_fd(link->fd, POLLIN, (started + 2 * length_us) / 1000) &&
           discard_filler(link->fd, &left)) {
        last = now_us();
        if (first - started < length_us / 4) {
            first = last;
            left_at_first = left;
        }
    }
    const uint32_t kbps = last - first < length_us / 4 ? rate_kbps(size - left, now_us() - started)
                                                       : rate_kbps(left_at_first - left, last - first);

    return (struct stream_report){htonl(kbps), 2 * (thread_cpu_us() - cpu) > now_us() - started};
}

static void tcp_serve(struct transport_link *link)
{
    char byte = PING;

    while (link_receive(link, &byte, 1) && byte == PING)
        link_send(link, &byte, 1);
    if (byte == STREAM && wait_for_fd(link->fd, POLLIN, link->deadline)) {
        const struct stream_report report = receive_stream(link);

        link_send(link, &report, sizeof report);
    }
}

const struct transport tcp_transport = {.ping = tcp_ping, .stream = tcp_stream, .serve = tcp_serve};
