#include "core/prove/rdma/trial.h"

#include "core/base/clock.h"
#include "core/base/file.h"
#include "core/base/secret.h"
#include "core/base/socket.h"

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

static bool tell(const struct trial *trial, const void *bytes, size_t size)
{
    return send_whole(trial->fd, bytes, size, now_ms() + trial->node->deadline_ms);
}

static bool hear(const struct trial *trial, void *bytes, size_t size)
{
    return receive_whole(trial->fd, bytes, size, now_ms() + trial->node->deadline_ms);
}

static bool open_link(const struct trial *trial, struct verbs_link *link, uint32_t port, uint32_t gid,
                      struct offer *own)
{
    if (port < trial->node->port_count && gid <= UINT8_MAX) {
        *link =
            (struct verbs_link){.port = &trial->node->ports[port], .gid_index = (uint8_t)gid, .streams = own->streams};
        own->opened = htonl(verbs_link_open(link, &trial->node->class, &own->address));
    }
    return own->opened != 0;
}

/* Both ends connect at once, and each tells the other how that went. */
static enum rdma_result connect_link(const struct trial *trial, struct verbs_link *link, const struct offer *peer)
{
    const int cause = verbs_link_connect(link, &trial->node->class, &peer->address);
    const bool unreachable = cause == ETIMEDOUT || cause == ENETUNREACH || cause == EHOSTUNREACH || cause == EINVAL ||
                             cause == ENODEV || cause == ENXIO || cause == ENODATA || cause == EADDRNOTAVAIL;
    const uint8_t own = cause == 0 ? RDMA_PASSED : unreachable ? RDMA_UNREACHABLE : RDMA_UNTESTED;
    uint8_t theirs = RDMA_UNTESTED;

    if (!tell(trial, &own, 1) || own != RDMA_PASSED)
        return own == RDMA_UNREACHABLE ? RDMA_UNREACHABLE : RDMA_UNTESTED;
    return hear(trial, &theirs, 1) && (theirs == RDMA_PASSED || theirs == RDMA_UNREACHABLE) ? theirs : RDMA_UNTESTED;
}

/* The answering end waits until the caller hangs up. */
static bool await_message(const struct trial *trial, struct verbs_link *link, int64_t deadline)
{
    enum { LONGEST_PAUSE_US = 5000 };
    enum arrival arrival = ARRIVAL_NOT_YET;

    for (useconds_t pause = 50; (arrival = verbs_link_poll(link)) == ARRIVAL_NOT_YET;
         pause = SMALLER(2 * pause, LONGEST_PAUSE_US)) {
        if (now_ms() >= deadline || trial->node->stopping || wait_for_fd(trial->fd, POLLIN, 0))
            return verbs_link_poll(link) == ARRIVAL_DONE;
        usleep(pause);
    }
    return arrival == ARRIVAL_DONE;
}

static enum rdma_result exchange(const struct trial *trial, struct verbs_link *link)
{
    random_fill(link->sent, RDMA_MESSAGE_SIZE);
    if (!verbs_link_send(link))
        return RDMA_UNTESTED;
    if (!await_message(trial, link, now_ms() + trial->node->trial_ms))
        return RDMA_SILENT;
    for (size_t i = 0; i < RDMA_MESSAGE_SIZE; i++)
        if ((link->received[i] ^ link->sent[i]) != UINT8_MAX)
            return RDMA_CORRUPT;
    return RDMA_PASSED;
}

void trial_call(void *context)
{
    struct trial *trial = context;
    struct rdma_outcome *outcome = &trial->outcome;
    struct offer own = {htonl(outcome->to.port), htonl(outcome->to.gid), htonl(trial->stream_ms)}, peer = {0};
    struct verbs_link link = {0};

    outcome->result = RDMA_UNTESTED;
    if (open_link(trial, &link, outcome->from.port, outcome->from.gid, &own) && tell(trial, &own, sizeof own) &&
        hear(trial, &peer, sizeof peer) && peer.opened)
        outcome->result = connect_link(trial, &link, &peer);
    if (outcome->result == RDMA_PASSED)
        outcome->result = trial->stream_ms ? trial_stream(trial, &link, &peer.address) : exchange(trial, &link);
    reset_on_close(trial->fd);
    close_fd(&trial->fd);
    verbs_link_close(&link);
}

void trial_answer(void *context)
{
    struct trial *trial = context;
    const int64_t deadline = now_ms() + trial->node->deadline_ms;
    struct offer own = {0}, peer = {0};
    struct verbs_link link = {0};
    const bool heard = hear(trial, &peer, sizeof peer);

    own.streams = peer.streams;
    const bool opened = heard && open_link(trial, &link, ntohl(peer.port), ntohl(peer.gid), &own);

    if (tell(trial, &own, sizeof own) && opened && connect_link(trial, &link, &peer) == RDMA_PASSED && !peer.streams &&
        await_message(trial, &link, deadline)) {
        for (size_t i = 0; i < RDMA_MESSAGE_SIZE; i++)
            link.sent[i] = (uint8_t)~link.received[i];
        verbs_link_send(&link);
    }
    wait_for_fd(trial->fd, POLLIN, deadline + (peer.streams ? ntohl(peer.streams) + trial->node->deadline_ms : 0));
    close_fd(&trial->fd);
    verbs_link_close(&link);
}
