/* Answers the other agents' calls. */
#pragma once

#include "core/probe/connection.h"
#include "core/rpc/listener.h"

struct responder {
    struct loop *loop;
    const struct secret *secret;
    uint32_t node;
    uint32_t verdict;                                               /* told to peers that ask; 0 while it is unknown */
    void (*hand_over)(void *context, enum purpose purpose, int fd); /* for calls that start a trial or a gauge */
    void *context;
    struct listener listener;
    struct answer *answers;
};

/* The caller then sets `node`. Calls wait in the listeners' queues until this node knows its number. */
void responder_start(struct responder *responder, struct loop *loop, const struct secret *secret,
                     void (*hand_over)(void *, enum purpose, int), void *context);
bool responder_listen(struct responder *responder, int listen_fd);
void responder_stop(struct responder *responder);
