/*
 * Tests one direction of one link, over any transport, on a worker thread at each end. The client opens an
 * authenticated TCP connection, over which both ends set the transport up. Then it pings, streams, or does both.
 */
#pragma once

#include "core/probe/connection.h"
#include "core/probe/transport/transport.h"

/* What all of a node's link tests share. Their threads only read it. */
struct link_tester {
    struct arena *arena;
    struct loop *loop;
    const struct secret *secret;
    const void *devices[TRANSPORTS];
    struct transport_settings settings;
};

/* It must stay allocated until it has ended. */
struct link_test {
    const struct link_tester *tester;
    struct link_test_request request;
    void (*ended)(struct link_test *test); /* runs on the loop's thread, possibly within link_test_start */
    void *context;
    /* The caller sets the members above. Once the test has ended, `link` holds its result and measurement. */
    struct transport_link link;
    struct loop_worker worker;
    char peer_call[32]; /* the call that failed at the other end, if any */
};

const void *transport_discover(enum transport_id transport, struct arena *arena, struct rdma_inventory *rdma);

void link_test_start(struct link_test *test);
/* Makes a running test end soon. */
void link_test_stop(const struct link_test *test);
/* Runs the server's end of a test on an authenticated connection, which it takes over. */
void link_test_serve(const struct link_tester *tester, int fd);
