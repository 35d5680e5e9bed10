/*
 * The coordinator's side of a session. It admits and counts the members, notices those that fail, and brings them all
 * to one verdict. Every other message goes to the caller's handlers.
 */
#pragma once

#include "core/rpc/channel.h"
#include "core/rpc/listener.h"
#include "core/rpc/messages.h"

enum member_state { MEMBER_CONNECTED, MEMBER_JOINED, MEMBER_READY, MEMBER_INFORMED };

struct member {
    struct server *server;
    struct channel channel;
    enum member_state state;
    struct join join;
    const char *fault; /* why it cannot take part; the caller's handlers then get nothing more from it */
    bool lost;         /* it disconnected or timed out, and gets no verdict */
    bool lacks_agent;  /* so its task has reported the fault, in a sentence that names the node */
    bool awaited;
    int64_t closed_ms; /* when the other side closed the connection, if it has */
};

struct server {
    /* The caller sets these. */
    struct arena *arena;
    struct loop *loop;
    const struct secret *secret;
    const struct handler *handlers; /* each is called with the member */
    void *context;
    size_t member_size; /* of the caller's struct, which starts with a struct member */
    uint32_t reply_ms;
    const bool *cancelled; /* no wait goes on once this is true */

    struct listener listener;
    struct member **connections, **members; /* the second holds those that have joined */
    size_t connection_count, member_count, failed_count;
    uint64_t tasks, world_size;
    enum member_state allowed; /* the furthest state that a member may report so far */
    const char *node_list;     /* the step's nodes, once a member has answered `who` */
    bool (*has_answered)(const struct member *member);
    size_t awaited;
};

bool member_has_failed(const struct member *member);
void member_fail(struct member *member, const char *fault);

/* Parses a message into `record`. A malformed one is a fault of the member. */
bool member_read(struct member *member, struct arena *arena, const struct field *fields, const json_t *message,
                 void *record);

/* What a node shows in place of a tag when it has no agent (core/spawn/failure_report.h). */
struct secret_text failure_token(const struct secret *secret);

bool server_open(struct server *server, int listen_fd);
void server_close(struct server *server);
bool server_is_complete(const struct server *server);

/* Handles one event. False once the deadline has passed, or the session is cancelled. */
bool server_turn(struct server *server, int64_t deadline);

/* Waits until the members' tasks add up to the step's, and sorts the members by rank. */
bool server_wait_for_joins(struct server *server, int64_t deadline);

/* From now on, `awaited` counts the connected members that have not answered. */
void server_await(struct server *server, bool (*has_answered)(const struct member *));

/* The same, and waits for them up to the deadline. */
void server_wait(struct server *server, bool (*has_answered)(const struct member *), int64_t deadline);

/* Waits up to `reply_ms` for every member, and drops those that time out. False at the first failed member. */
bool server_collect(struct server *server, bool (*has_answered)(const struct member *));
void server_drop_awaited(struct server *server);
void server_remove_failed(struct server *server);

/* Takes `body` over, which may be NULL. */
void server_broadcast(struct server *server, const char *type, json_t *body);

/* A two-phase commit. The first sends each member its message, and is true once all of them hold theirs. */
bool server_propose(struct server *server, const char *const *proposals);
void server_announce(struct server *server, enum outcome verdict);
