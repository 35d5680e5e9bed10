/*
 * The connection between an agent and the coordinator. Each side opens with a hello that proves knowledge of the
 * secret, and then with padding, so that a path that loses full-size packets is never chosen. JSON messages follow,
 * each with its length and a tag made with a key of this connection alone. This framing is the same in every release.
 */
#pragma once

#include "core/rpc/auth.h"
#include "core/runtime/json.h"
#include "core/runtime/loop.h"

enum { MAX_MESSAGE_SIZE = 8 * 1024 * 1024 };

struct hello {
    char magic[8];
    uint8_t nonce[NONCE_SIZE];
    uint8_t tag[TAG_SIZE];
};

struct buffer {
    char *bytes;
    size_t start, end, capacity;
};

enum channel_state { CHANNEL_CLOSED, CHANNEL_CONNECTING, CHANNEL_HELLO, CHANNEL_PADDING, CHANNEL_OPEN };

struct channel {
    struct watch watch;
    enum channel_state state;
    bool accepted; /* this is the coordinator's end */
    int cause;     /* the errno that closed it, if any */
    struct secret key;
    struct hello agent_hello, coordinator_hello;
    size_t hello_size, padding_in, padding_out;
    uint64_t sent, received;
    struct buffer in, out;

    /* Optional: called when messages may have arrived, or the channel has closed. */
    void (*changed)(void *context);
    void *context;
};

void channel_connect(struct channel *channel, struct loop *loop, const struct secret *secret,
                     const struct address *address, uint16_t port);

bool hello_is_authentic(const struct hello *hello, const struct secret *secret);
void channel_accept(struct channel *channel, struct loop *loop, const struct secret *secret, int fd,
                    const struct hello *hello);

/* A queued message goes out with the next one that is sent. */
void channel_queue(struct channel *channel, const char *json);

void channel_send_text(struct channel *channel, const char *json);

/* Takes `body` over, which may be NULL, and sends it at once. */
void channel_send(struct channel *channel, const char *type, json_t *body);

/* The next message, or NULL. Those that arrived whole can still be read after the other side has closed. */
json_t *channel_receive(struct channel *channel);
/* The same, unparsed. It is valid until the channel is next used. */
const char *channel_receive_text(struct channel *channel, size_t *size);

void channel_close(struct channel *channel);

bool message_is(const json_t *message, const char *type);
json_t *message_new(const char *type, json_t *body);

/* A table of handlers ends with an empty entry. */
struct handler {
    const char *type;
    void (*take)(void *context, const json_t *message);
};

/* An unknown type is ignored, since a later release may add types. */
void message_dispatch(const struct handler *handlers, void *context, const json_t *message);
