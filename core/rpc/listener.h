/*
 * Accepts connections, and holds each until its first bytes have arrived. Until then it is unauthenticated: it gets a
 * few bytes of memory and is evicted by newer connections, so idle ones cannot delay a launch.
 */
#pragma once

#include "core/runtime/loop.h"

enum { MAX_FIRST_BYTES = 64, MAX_PENDING = 512, MAX_LISTENERS = 2 };

struct pending_connection {
    struct watch watch;
    struct listener *listener;
    uint8_t bytes[MAX_FIRST_BYTES];
    size_t size;
};

struct listen_socket {
    struct watch watch;
    struct listener *listener;
};

struct listener {
    struct loop *loop;
    size_t first_size;
    /* Takes `fd` over if it returns true. */
    bool (*admit)(void *context, int fd, const void *first_bytes);
    void *context;
    struct listen_socket sockets[MAX_LISTENERS];
    size_t socket_count;
    struct pending_connection *pending; /* a ring */
    size_t next;
    int local_errno; /* set once a connection could not be accepted */
};

void listener_open(struct listener *listener, struct loop *loop, size_t first_size,
                   bool (*admit)(void *, int, const void *), void *context);
bool listener_listen(struct listener *listener, int listen_fd);
void listener_close(struct listener *listener);
