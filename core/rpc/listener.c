#include "core/rpc/listener.h"

#include "core/runtime/arena.h"
#include "core/util/net/socket.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>

static void evict(struct pending_connection *pending)
{
    if (watch_is_active(&pending->watch))
        reset_on_close(pending->watch.fd);
    watch_stop(&pending->watch);
}

static void admit(struct listener *listener, int fd, const void *first_bytes)
{
    if (!listener->admit(listener->context, fd, first_bytes)) {
        reset_on_close(fd);
        close(fd);
    }
}

static void read_first_bytes(void *context)
{
    struct pending_connection *pending = context;
    struct listener *listener = pending->listener;

    if (!receive_part(pending->watch.fd, pending->bytes, listener->first_size, &pending->size))
        evict(pending);
    else if (pending->size == listener->first_size)
        admit(listener, watch_release(&pending->watch), pending->bytes);
}

static void accept_one(void *context)
{
    struct listen_socket *socket = context;
    struct listener *listener = socket->listener;
    const int fd = accept_connection(socket->watch.fd);

    if (fd < 0) {
        if (errno == EMFILE || errno == ENFILE) {
            listener->local_errno = errno;
            watch_stop(&socket->watch);
        }
        return;
    }
    struct pending_connection *pending = &listener->pending[listener->next % MAX_PENDING];
    evict(pending);
    *pending = (struct pending_connection){.listener = listener};
    if (!receive_part(fd, pending->bytes, listener->first_size, &pending->size))
        close(fd);
    else if (pending->size == listener->first_size)
        admit(listener, fd, pending->bytes);
    else if (watch_start(&pending->watch, listener->loop, fd, EPOLLIN, read_first_bytes, pending))
        listener->next++;
}

void listener_open(struct listener *listener, struct loop *loop, size_t first_size,
                   bool (*admit_one)(void *, int, const void *), void *context)
{
    *listener = (struct listener){.loop = loop, .first_size = first_size, .admit = admit_one, .context = context};
    listener->pending = must_have(calloc(MAX_PENDING, sizeof *listener->pending));
}

bool listener_listen(struct listener *listener, int listen_fd)
{
    /* The kernel then holds a connection back until it has sent data, so a real agent seldom waits in the ring. */
    const int defer_seconds = 30;
    struct listen_socket *socket = &listener->sockets[listener->socket_count++];

    setsockopt(listen_fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, &defer_seconds, sizeof defer_seconds);
    socket->listener = listener;
    return watch_start(&socket->watch, listener->loop, listen_fd, EPOLLIN, accept_one, socket);
}

void listener_close(struct listener *listener)
{
    for (size_t i = 0; i < listener->socket_count; i++)
        watch_stop(&listener->sockets[i].watch);
    for (size_t i = 0; listener->pending && i < SMALLER(listener->next, MAX_PENDING); i++)
        evict(&listener->pending[i]);
    free(listener->pending);
    listener->pending = NULL;
}
