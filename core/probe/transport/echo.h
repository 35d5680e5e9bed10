/* The ping of a message transport: the client sends random bytes, and the server returns them inverted. */
#pragma once

#include "core/probe/transport/transport.h"

enum { ECHO_SIZE = 4 * 4096 }; /* several full packets at the largest MTU */

struct echo_buffers {
    uint8_t received[ECHO_SIZE], sent[ECHO_SIZE];
};

enum echo_state { ECHO_WAITING, ECHO_RECEIVED, ECHO_FAILED };

/* Neither blocks, and both record a failure in the link. The receive buffer is posted before they are used. */
struct echo_transport {
    bool (*send)(struct transport_link *link);
    enum echo_state (*poll)(struct transport_link *link);
    const char *poll_call; /* the name under which a timeout is reported */
};

bool echo_ping(struct transport_link *link, const struct echo_transport *transport, struct echo_buffers *buffers);
void echo_serve(struct transport_link *link, const struct echo_transport *transport, struct echo_buffers *buffers);
