/*
 * An agent's side of a session. It joins, keeps the deadline, and finds out the verdict. Every other message goes to
 * the caller's handlers.
 */
#pragma once

#include "core/rpc/channel.h"
#include "core/rpc/messages.h"

struct client {
    /* The caller sets these. */
    struct arena *arena;
    struct loop *loop;
    const struct secret *secret;
    const struct environment *job; /* holds the session's variables */
    uint32_t reply_ms;
    const struct handler *handlers;
    void (*decided)(void *context);                        /* the verdict has come, and is about to be confirmed */
    enum outcome (*peer_verdict)(void *context, bool ask); /* what a peer has said so far; `ask` sends the question */
    void *context;

    struct channel *channel;
    int64_t deadline, next_question;
    enum outcome proposed, verdict;
    bool faulted, disconnected, done;
};

bool client_join(struct client *client, const struct join *join, struct error *error);

/* Handles one event. False once the session is over, or its deadline has passed. */
bool client_turn(struct client *client);

/* Moves the deadline: the coordinator's next message is due after `work_ms` of its own work. */
void client_expect(struct client *client, uint32_t work_ms);

/* Tells the coordinator that this node cannot take part. Only the first cause is sent. */
void client_fail(struct client *client, const char *cause);

/* Parses a message into `record`. A malformed one is reported as a fault. */
bool client_read(struct client *client, const struct field *fields, const json_t *message, void *record);

/* Accepts a proposal, which the caller has stored. */
void client_ready(struct client *client, enum outcome proposed);

/* A sink for trace_start, which sends the lines to the coordinator. */
void client_send_trace(void *context, const char *line);
