#include "core/probe/responder.h"

#include <stdlib.h>
#include <string.h>

/* Receives a probe's payload, and sends as many bytes back. */
struct echo {
    struct watch watch;
    LIST_ENTRY(echo) entry;
    size_t to_receive, to_send;
};

static void close_echo(struct echo *echo)
{
    reset_on_close(echo->watch.fd);
    watch_stop(&echo->watch);
    LIST_REMOVE(echo, entry);
    free(echo);
}

/* The client closes first: a reset from this end could overtake the last bytes. */
static void advance(void *context)
{
    struct echo *echo = context;
    const int fd = echo->watch.fd;

    if (echo->to_send == 0 || (echo->to_receive > 0 && !discard_filler(fd, &echo->to_receive)) ||
        (echo->to_receive == 0 && !send_filler(fd, &echo->to_send)))
        close_echo(echo);
    else
        watch_change(&echo->watch, echo->to_receive == 0 && echo->to_send > 0 ? EPOLLOUT : EPOLLIN);
}

static bool admit(void *context, int fd, const void *first_bytes)
{
    struct responder *responder = context;
    struct handshake hello;

    memcpy(&hello, first_bytes, sizeof hello);
    if (!handshake_make_reply(responder->secret, &hello, responder->node, responder->verdict) ||
        send(fd, &hello, sizeof hello, MSG_NOSIGNAL) != (ssize_t)sizeof hello)
        return false;
    if (ntohl(hello.purpose) == PURPOSE_LINK_TEST) {
        link_test_serve(responder->tester, fd);
        return true;
    }
    struct echo *echo = must_have(calloc(1, sizeof *echo));

    echo->to_receive = echo->to_send = ntohl(hello.size);
    LIST_INSERT_HEAD(&responder->echoes, echo, entry);
    if (!watch_start(&echo->watch, responder->loop, fd, EPOLLIN, advance, echo))
        close_echo(echo);
    return true;
}

void responder_open(struct responder *responder, struct loop *loop, const struct secret *secret)
{
    responder->loop = loop;
    responder->secret = secret;
    listener_open(&responder->listener, loop, sizeof(struct handshake), admit, responder);
}

bool responder_listen(struct responder *responder, int listen_fd)
{
    return listener_listen(&responder->listener, listen_fd);
}

void responder_stop(struct responder *responder)
{
    for (struct echo *echo = LIST_FIRST(&responder->echoes), *next = NULL; echo; echo = next) {
        next = LIST_NEXT(echo, entry);
        close_echo(echo);
    }
    listener_close(&responder->listener);
}
