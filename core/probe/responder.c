#include "core/probe/responder.h"

#include "core/runtime/arena.h"

#include <stdlib.h>
#include <string.h>

struct answer {
    struct watch watch;
    struct answer *next, **link;
    size_t to_receive, to_send;
};

static void hang_up(struct answer *answer)
{
    reset_on_close(answer->watch.fd);
    watch_stop(&answer->watch);
    *answer->link = answer->next;
    if (answer->next)
        answer->next->link = answer->link;
    free(answer);
}

/* The caller hangs up first: a reset from this side could overtake the last bytes. */
static void advance(void *context)
{
    struct answer *answer = context;
    const int fd = answer->watch.fd;
    bool connected = answer->to_receive > 0 || answer->to_send > 0;

    if (answer->to_receive > 0)
        connected = discard_filler(fd, &answer->to_receive);
    if (connected && answer->to_receive == 0)
        connected = send_filler(fd, &answer->to_send);
    if (connected)
        watch_change(&answer->watch, answer->to_receive == 0 && answer->to_send > 0 ? EPOLLOUT : EPOLLIN);
    else
        hang_up(answer);
}

static bool admit(void *context, int fd, const void *first_bytes)
{
    struct responder *responder = context;
    struct greeting asked;

    memcpy(&asked, first_bytes, sizeof asked);
    if (!greeting_open(&asked, responder->secret, SPEAKER_CALLER))
        return false;

    struct greeting reply = asked;
    reply.from = responder->node;
    reply.to = asked.from;
    reply.answer = responder->verdict;
    reply = greeting_seal(reply, responder->secret, SPEAKER_RESPONDER);
    if (send(fd, &reply, sizeof reply, MSG_NOSIGNAL) != (ssize_t)sizeof reply)
        return false;

    if (asked.purpose >= PURPOSE_RDMA && responder->hand_over) {
        responder->hand_over(responder->context, asked.purpose, fd);
        return true;
    }

    struct answer *answer = must_have(calloc(1, sizeof *answer));
    answer->to_receive = asked.size;
    answer->to_send = asked.purpose == PURPOSE_PROBE ? asked.size : asked.size > 0;
    answer->link = &responder->answers;
    answer->next = responder->answers;
    if (answer->next)
        answer->next->link = &answer->next;
    responder->answers = answer;
    if (!watch_start(&answer->watch, responder->loop, fd, EPOLLIN, advance, answer))
        hang_up(answer);
    return true;
}

void responder_start(struct responder *responder, struct loop *loop, const struct secret *secret,
                     void (*hand_over)(void *, enum purpose, int), void *context)
{
    *responder = (struct responder){.loop = loop, .secret = secret, .hand_over = hand_over, .context = context};
    listener_open(&responder->listener, loop, sizeof(struct greeting), admit, responder);
}

bool responder_listen(struct responder *responder, int listen_fd)
{
    return listener_listen(&responder->listener, listen_fd);
}

void responder_stop(struct responder *responder)
{
    for (struct answer *answer = responder->answers, *next = NULL; answer; answer = next) {
        next = answer->next;
        hang_up(answer);
    }
    listener_close(&responder->listener);
}
