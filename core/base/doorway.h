/*
 * Accepts connections, and holds each until its first bytes have arrived. Until then a connection is a stranger's: it
 * gets a fixed few bytes of memory, and gives way to newer ones, so silent ones cannot hold a launch up.
 */
#pragma once

#include "core/base/loop.h"

enum { MAX_FIRST_BYTES = 64, MAX_STRANGERS = 512, MAX_LISTENERS = 2 };

struct stranger {
    struct watch watch;
    struct doorway *doorway;
    uint8_t bytes[MAX_FIRST_BYTES];
    size_t size;
};

struct entrance {
    struct watch watch;
    struct doorway *doorway;
};

struct doorway {
    struct loop *loop;
    size_t first_size;
    /* Takes `fd` over if it returns true. */
    bool (*admit)(void *context, int fd, const void *first_bytes);
    void *context;
    struct entrance entrances[MAX_LISTENERS];
    size_t entrance_count;
    struct stranger *strangers; /* a ring */
    size_t next;
    int local_errno; /* set once a connection could not be accepted */
};

void doorway_open(struct doorway *doorway, struct loop *loop, size_t first_size,
                  bool (*admit)(void *, int, const void *), void *context);
bool doorway_listen(struct doorway *doorway, int listener);
void doorway_close(struct doorway *doorway);
