/*
 * A TCP connection between two agents. In the handshake, the client sends a hello and the server replies; both prove
 * the step's secret and name both nodes. In a reachability probe, each end then sends `size` bytes.
 */
#pragma once

#include "core/model/probe.h"
#include "core/rpc/auth.h"
#include "core/runtime/loop.h"
#include "core/util/net/socket.h"

enum purpose { PURPOSE_PROBE, PURPOSE_LINK_TEST };

/* In network byte order. */
struct handshake {
    uint32_t from, to, purpose, size;
    uint32_t verdict; /* in a reply: the step's verdict, if the server knows it */
    uint8_t nonce[NONCE_SIZE];
    uint8_t tag[TAG_SIZE];
};

struct handshake handshake_new(const struct secret *secret, const struct destination *to, enum purpose purpose,
                               uint32_t size);
/* Turns a client's hello into the server's reply. False if it is not authentic. */
bool handshake_make_reply(const struct secret *secret, struct handshake *hello, uint32_t node, uint32_t verdict);
bool handshake_is_reply(const struct secret *secret, const struct handshake *reply, const struct handshake *hello);

int connect_to_destination(const struct destination *to);
/* Why a transfer failed. The caller clears errno before the transfer. */
struct call_error socket_error(const char *call, int fd);
/* Whether this node ran out of a resource, which says nothing about the network. */
bool is_local_error(int code);

/* The client of a reachability probe, which runs on the event loop. */
struct connection {
    struct watch watch;
    struct handshake hello, reply;
    size_t reply_size, to_send, to_receive;
    enum result result; /* so far */
    struct call_error error;
    /* The caller sets these three, and zeroes the rest. `ended` may run within connection_start. */
    const struct secret *secret;
    void (*ended)(struct connection *connection);
    void *context;
};

void connection_start(struct connection *connection, struct loop *loop, const struct destination *to, uint32_t size);
void connection_stop(struct connection *connection);
