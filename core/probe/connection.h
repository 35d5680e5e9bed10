/*
 * One connection between two agents. The caller sends a greeting and the responder answers with one; both prove the
 * secret and name both nodes. Then the caller sends `size` bytes, and the responder sends its own.
 */
#pragma once

#include "core/model/probe.h"
#include "core/rpc/auth.h"
#include "core/runtime/loop.h"
#include "core/util/net/socket.h"

enum purpose {
    PURPOSE_PROBE,          /* the responder sends as many bytes back */
    PURPOSE_TRANSFER,       /* the responder sends one byte back */
    PURPOSE_VERDICT,        /* no bytes follow: the greeting's answer holds the verdict */
    PURPOSE_RDMA,           /* both ends hand the connection to an RDMA trial */
    PURPOSE_BANDWIDTH_TEST, /* or to a gauge */
};

/* In network byte order on the wire. */
struct greeting {
    uint32_t from, to, purpose, size, answer;
    uint8_t nonce[NONCE_SIZE];
    uint8_t tag[TAG_SIZE];
};

enum speaker { SPEAKER_CALLER = 0x63616c6c, SPEAKER_RESPONDER = 0x72657370 };

struct greeting greeting_seal(struct greeting greeting, const struct secret *secret, enum speaker speaker);
bool greeting_open(struct greeting *greeting, const struct secret *secret, enum speaker speaker);

struct destination {
    uint32_t from, to;
    struct address address;
    struct address source; /* optional */
    uint16_t port;
};

enum call_stage { CALL_CONNECTING, CALL_GREETING, CALL_SENDING, CALL_RECEIVING };

struct call {
    struct watch watch;
    const struct secret *secret;
    struct greeting sent, reply;
    enum call_stage stage;
    size_t reply_size, to_send, to_receive;
    int64_t greeted_us;
    enum result result; /* so far */
    struct call_error error;
    int kept_fd;     /* the connection, once a call that hands it over has passed */
    int local_errno; /* set where this node, and not the network, failed */

    /* Called when the call has ended by itself, which may be within call_start. The caller sets these two. */
    void (*ended)(struct call *call);
    void *context;
};

void call_start(struct call *call, struct loop *loop, const struct secret *secret, const struct destination *to,
                enum purpose purpose, uint32_t size);
void call_stop(struct call *call);
bool call_is_active(const struct call *call);

/* How many of the caller's bytes have arrived. */
size_t call_delivered(const struct call *call);
