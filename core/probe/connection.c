#include "core/probe/connection.h"

#include "core/util/clock.h"

#include <errno.h>
#include <linux/sockios.h>
#include <string.h>
#include <sys/ioctl.h>

static void swap_order(struct greeting *greeting)
{
    uint32_t *numbers[] = {&greeting->from, &greeting->to, &greeting->purpose, &greeting->size, &greeting->answer};

    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        *numbers[i] = htonl(*numbers[i]);
}

struct greeting greeting_seal(struct greeting greeting, const struct secret *secret, enum speaker speaker)
{
    swap_order(&greeting);
    secret_tag(secret, speaker, &greeting, offsetof(struct greeting, tag), greeting.tag);
    return greeting;
}

bool greeting_open(struct greeting *greeting, const struct secret *secret, enum speaker speaker)
{
    const bool genuine = secret_check(secret, speaker, greeting, offsetof(struct greeting, tag), greeting->tag);

    swap_order(greeting);
    return genuine;
}

void call_stop(struct call *call)
{
    if (call_is_active(call))
        reset_on_close(call->watch.fd);
    watch_stop(&call->watch);
}

bool call_is_active(const struct call *call)
{
    return watch_is_active(&call->watch);
}

static void end(struct call *call, enum result result)
{
    call_stop(call);
    call->result = result;
    call->ended(call);
}

static void end_unconnected(struct call *call, int cause)
{
    call->error = errno_error("connect", cause);
    if (cause == EMFILE || cause == ENFILE || cause == ENOMEM || cause == ENOBUFS || cause == ENOSPC)
        call->local_errno = cause;
    if (cause == ECONNREFUSED || cause == EHOSTUNREACH || cause == EPERM || cause == EACCES || cause == ECONNRESET)
        end(call, RESULT_REFUSED);
    else
        end(call, cause == ETIMEDOUT ? RESULT_SILENT : RESULT_NO_ROUTE);
}

static void enter(struct call *call, enum call_stage stage, enum result result)
{
    call->stage = stage;
    call->result = result;
    watch_change(&call->watch, stage == CALL_SENDING ? EPOLLOUT : EPOLLIN);
}

/* An ICMP error can wake a socket that goes on connecting, and send(2) does not tell it. */
static int pending_error(int fd)
{
    int cause = 0;

    getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause});
    return cause ? cause : ETIMEDOUT;
}

static void greet(struct call *call)
{
    const struct greeting sealed = greeting_seal(call->sent, call->secret, SPEAKER_CALLER);

    if (send(call->watch.fd, &sealed, sizeof sealed, MSG_NOSIGNAL) == (ssize_t)sizeof sealed)
        enter(call, CALL_GREETING, RESULT_NO_REPLY);
    else
        end_unconnected(call, errno == EAGAIN ? pending_error(call->watch.fd) : errno);
}

static void end_lost(struct call *call, const char *name)
{
    call->error = errno_error(name, errno);
    end(call, RESULT_NO_REPLY);
}

static void send_bytes(struct call *call)
{
    if (!send_filler(call->watch.fd, &call->to_send))
        end_lost(call, "send");
    else
        enter(call, call->to_send ? CALL_SENDING : CALL_RECEIVING, RESULT_STALLED);
}

static void read_reply(struct call *call)
{
    if (!receive_part(call->watch.fd, &call->reply, sizeof call->reply, &call->reply_size)) {
        end_lost(call, "recv");
    } else if (call->reply_size < sizeof call->reply) {
        return;
    } else if (!greeting_open(&call->reply, call->secret, SPEAKER_RESPONDER) || call->reply.from != call->sent.to ||
               memcmp(call->reply.nonce, call->sent.nonce, NONCE_SIZE) != 0) {
        end(call, RESULT_WRONG_NODE);
    } else if (call->to_send == 0) {
        if (call->sent.purpose >= PURPOSE_RDMA)
            call->kept_fd = watch_release(&call->watch);
        end(call, RESULT_PASSED);
    } else {
        call->greeted_us = now_us();
        send_bytes(call);
    }
}

static void receive_bytes(struct call *call)
{
    if (!discard_filler(call->watch.fd, &call->to_receive))
        end_lost(call, "recv");
    else if (call->to_receive == 0)
        end(call, RESULT_PASSED);
}

static void advance(void *context)
{
    static void (*const stages[])(struct call *) = {greet, read_reply, send_bytes, receive_bytes};
    struct call *call = context;

    errno = 0;
    stages[call->stage](call);
}

void call_start(struct call *call, struct loop *loop, const struct secret *secret, const struct destination *to,
                enum purpose purpose, uint32_t size)
{
    call_stop(call);
    *call = (struct call){
        .secret = secret,
        .sent = {.from = to->from, .to = to->to, .purpose = purpose, .size = size},
        .to_send = size,
        .to_receive = purpose == PURPOSE_PROBE ? size : 1,
        .ended = call->ended,
        .context = call->context,
    };
    random_fill(call->sent.nonce, NONCE_SIZE);

    const int fd = connect_to(&to->address, to->port, to->source.family == AF_UNSPEC ? NULL : &to->source);
    if (!watch_start(&call->watch, loop, fd, EPOLLOUT, advance, call))
        end_unconnected(call, errno);
}

size_t call_delivered(const struct call *call)
{
    const size_t handed_over = call->sent.size - call->to_send;
    int queued = 0;

    if (call_is_active(call))
        ioctl(call->watch.fd, SIOCOUTQ, &queued);
    return handed_over - SMALLER((size_t)queued, handed_over);
}
