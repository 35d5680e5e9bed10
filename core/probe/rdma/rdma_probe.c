#include "core/probe/rdma/rdma_probe.h"

#include "core/rpc/auth.h"
#include "core/util/clock.h"
#include "core/util/net/socket.h"
#include "core/util/os/file.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

/* In network byte order. */
struct offer {
    uint32_t port, gid; /* those that the other end is to use */
    uint32_t streams, opened;
    struct verbs_address address;
};

static bool tell(const struct rdma_probe *rdma_probe, const void *bytes, size_t size)
{
    return send_whole(rdma_probe->fd, bytes, size, now_ms() + rdma_probe->node->deadline_ms);
}

static bool hear(const struct rdma_probe *rdma_probe, void *bytes, size_t size)
{
    return receive_whole(rdma_probe->fd, bytes, size, now_ms() + rdma_probe->node->deadline_ms);
}

static bool open_link(const struct rdma_probe *rdma_probe, struct verbs_link *link, uint32_t port, uint32_t gid,
                      struct offer *own)
{
    if (port < rdma_probe->node->port_count && gid <= UINT8_MAX) {
        *link = (struct verbs_link){
            .port = &rdma_probe->node->ports[port], .gid_index = (uint8_t)gid, .streams = own->streams};
        own->opened = htonl(verbs_link_open(link, &rdma_probe->node->class, &own->address));
    }
    return own->opened != 0;
}

/* Both ends connect at once, and each tells the other how that went. */
static enum rdma_result connect_link(const struct rdma_probe *rdma_probe, struct verbs_link *link,
                                     const struct offer *peer)
{
    const int cause = verbs_link_connect(link, &rdma_probe->node->class, &peer->address);
    const bool unreachable = cause == ETIMEDOUT || cause == ENETUNREACH || cause == EHOSTUNREACH || cause == EINVAL ||
                             cause == ENODEV || cause == ENXIO || cause == ENODATA || cause == EADDRNOTAVAIL;
    const uint8_t own = cause == 0 ? RDMA_PASSED : unreachable ? RDMA_UNREACHABLE : RDMA_UNTESTED;
    uint8_t theirs = RDMA_UNTESTED;

    if (!tell(rdma_probe, &own, 1) || own != RDMA_PASSED)
        return own == RDMA_UNREACHABLE ? RDMA_UNREACHABLE : RDMA_UNTESTED;
    return hear(rdma_probe, &theirs, 1) && (theirs == RDMA_PASSED || theirs == RDMA_UNREACHABLE) ? theirs
                                                                                                 : RDMA_UNTESTED;
}

/* The answering end waits until the caller hangs up. */
static bool await_message(const struct rdma_probe *rdma_probe, struct verbs_link *link, int64_t deadline)
{
    enum { LONGEST_PAUSE_US = 5000 };
    enum arrival arrival = ARRIVAL_NOT_YET;

    for (useconds_t pause = 50; (arrival = verbs_link_poll(link)) == ARRIVAL_NOT_YET;
         pause = SMALLER(2 * pause, LONGEST_PAUSE_US)) {
        if (now_ms() >= deadline || rdma_probe->node->stopping || wait_for_fd(rdma_probe->fd, POLLIN, 0))
            return verbs_link_poll(link) == ARRIVAL_DONE;
        usleep(pause);
    }
    return arrival == ARRIVAL_DONE;
}

static enum rdma_result exchange(const struct rdma_probe *rdma_probe, struct verbs_link *link)
{
    random_fill(link->sent, RDMA_MESSAGE_SIZE);
    if (!verbs_link_send(link))
        return RDMA_UNTESTED;
    if (!await_message(rdma_probe, link, now_ms() + rdma_probe->node->rdma_probe_ms))
        return RDMA_SILENT;
    for (size_t i = 0; i < RDMA_MESSAGE_SIZE; i++)
        if ((link->received[i] ^ link->sent[i]) != UINT8_MAX)
            return RDMA_CORRUPT;
    return RDMA_PASSED;
}

void rdma_probe_call(void *context)
{
    struct rdma_probe *rdma_probe = context;
    struct rdma_outcome *outcome = &rdma_probe->outcome;
    struct offer own = {htonl(outcome->to.port), htonl(outcome->to.gid), htonl(rdma_probe->stream_ms)}, peer = {0};
    struct verbs_link link = {0};

    outcome->result = RDMA_UNTESTED;
    if (open_link(rdma_probe, &link, outcome->from.port, outcome->from.gid, &own) &&
        tell(rdma_probe, &own, sizeof own) && hear(rdma_probe, &peer, sizeof peer) && peer.opened)
        outcome->result = connect_link(rdma_probe, &link, &peer);
    if (outcome->result == RDMA_PASSED)
        outcome->result =
            rdma_probe->stream_ms ? rdma_probe_stream(rdma_probe, &link, &peer.address) : exchange(rdma_probe, &link);
    outcome->error = link.error;
    reset_on_close(rdma_probe->fd);
    close_fd(&rdma_probe->fd);
    verbs_link_close(&link);
}

void rdma_probe_answer(void *context)
{
    struct rdma_probe *rdma_probe = context;
    const int64_t deadline = now_ms() + rdma_probe->node->deadline_ms;
    struct offer own = {0}, peer = {0};
    struct verbs_link link = {0};
    const bool heard = hear(rdma_probe, &peer, sizeof peer);

    own.streams = peer.streams;
    const bool opened = heard && open_link(rdma_probe, &link, ntohl(peer.port), ntohl(peer.gid), &own);

    if (tell(rdma_probe, &own, sizeof own) && opened && connect_link(rdma_probe, &link, &peer) == RDMA_PASSED &&
        !peer.streams && await_message(rdma_probe, &link, deadline)) {
        for (size_t i = 0; i < RDMA_MESSAGE_SIZE; i++)
            link.sent[i] = (uint8_t)~link.received[i];
        verbs_link_send(&link);
    }
    wait_for_fd(rdma_probe->fd, POLLIN,
                deadline + (peer.streams ? ntohl(peer.streams) + rdma_probe->node->deadline_ms : 0));
    close_fd(&rdma_probe->fd);
    verbs_link_close(&link);
}
