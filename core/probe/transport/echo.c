/*
 * A late reply may only mean that the server's thread has not run. So before the client calls a link dead, it asks over
 * TCP whether the message arrived. The server answers after it has polled, and replied if it can.
 */
#include "core/probe/transport/echo.h"

#include "core/rpc/auth.h"
#include "core/util/clock.h"

#include <errno.h>
#include <poll.h>
#include <sodium.h>

enum { FIRST_PAUSE_US = 250, MAX_PAUSE_US = 5000 };

/* Polls at least once after the deadline, and after the TCP connection has become readable. */
static enum echo_state await_message(struct transport_link *link, const struct echo_transport *transport,
                                     int64_t deadline, long pause_us)
{
    struct pollfd socket = {.fd = link->fd, .events = POLLIN};

    for (;; pause_us = SMALLER(2 * pause_us, MAX_PAUSE_US)) {
        const bool is_last = socket.revents != 0 || now_ms() >= deadline;
        const enum echo_state state = transport->poll(link);

        if (state != ECHO_WAITING || is_last)
            return state;
        ppoll(&socket, 1, &(struct timespec){.tv_nsec = 1000 * pause_us}, NULL);
    }
}

static enum echo_state await_late_reply(struct transport_link *link, const struct echo_transport *transport)
{
    uint8_t has_replied = 0;

    link->deadline = now_ms() + link->settings->setup_timeout_ms;
    if (!link_send(link, &has_replied, 1) || !link_receive(link, &has_replied, 1)) {
        link->result.status = TRANSPORT_UNTESTED;
        return ECHO_FAILED;
    }
    return await_message(link, transport, now_ms() + (has_replied ? link->ping_ms : 0), FIRST_PAUSE_US);
}

bool echo_ping(struct transport_link *link, const struct echo_transport *transport, struct echo_buffers *buffers)
{
    uint8_t seed[randombytes_SEEDBYTES];

    random_fill(seed, sizeof seed); /* which makes a system call for each 256 bytes */
    randombytes_buf_deterministic(buffers->sent, ECHO_SIZE, seed);
    if (!transport->send(link))
        return false;
    enum echo_state state = await_message(link, transport, now_ms() + link->ping_ms, FIRST_PAUSE_US);

    if (state == ECHO_WAITING)
        state = await_late_reply(link, transport);
    if (state == ECHO_WAITING)
        return link_fail(link, TRANSPORT_NO_REPLY, errno_error(transport->poll_call, ETIMEDOUT));
    for (size_t i = 0; state == ECHO_RECEIVED && i < ECHO_SIZE; i++)
        if ((buffers->received[i] ^ buffers->sent[i]) != UINT8_MAX)
            return link_fail(link, TRANSPORT_CORRUPT, (struct call_error){0});
    return state == ECHO_RECEIVED;
}

/* It polls until the client closes, since some transports send only while they are polled. */
void echo_serve(struct transport_link *link, const struct echo_transport *transport, struct echo_buffers *buffers)
{
    uint8_t has_replied = 0, question = 0;

    for (bool serving = true; serving;) {
        const enum echo_state state =
            await_message(link, transport, link->deadline, has_replied ? MAX_PAUSE_US : FIRST_PAUSE_US);

        if (state == ECHO_RECEIVED) {
            for (size_t i = 0; i < ECHO_SIZE; i++)
                buffers->sent[i] = (uint8_t)~buffers->received[i];
            serving = transport->send(link);
            has_replied = 1;
        } else {
            serving = (state == ECHO_WAITING || link->result.status != TRANSPORT_UNTESTED) &&
                      link_receive(link, &question, 1) && link_send(link, &has_replied, 1);
        }
    }
}
