/* The server for the other agents' probes and link tests. */
#pragma once

#include "core/probe/link_test.h"
#include "core/rpc/listener.h"

#include <sys/queue.h>

struct responder {
    struct loop *loop;
    const struct secret *secret;
    struct listener listener;
    LIST_HEAD(, echo) echoes;
    /* The caller sets these before the loop's next turn. */
    const struct link_tester *tester;
    uint32_t node;
    uint32_t verdict; /* sent in every reply; 0 while it is unknown */
};

/* The responder must start out zeroed, apart from those. */
void responder_open(struct responder *responder, struct loop *loop, const struct secret *secret);
bool responder_listen(struct responder *responder, int listen_fd);
void responder_stop(struct responder *responder);
