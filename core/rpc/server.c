#include "core/rpc/server.h"

#include "core/runtime/trace.h"
#include "core/spawn/failure_report.h"
#include "core/util/clock.h"

#include <errno.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool member_has_failed(const struct member *member)
{
    return member->lost || member->fault;
}

void member_fail(struct member *member, const char *fault)
{
    member->server->failed_count += !member_has_failed(member);
    TRACE("%s failed: %s", member->join.node, fault);
    member->fault = member->fault ? member->fault : arena_copy(member->server->arena, fault);
}

static void update_awaited(struct member *member)
{
    struct server *server = member->server;

    server->awaited -= member->awaited;
    member->awaited = member->state != MEMBER_CONNECTED && member->channel.state == CHANNEL_OPEN &&
                      server->has_answered && !server->has_answered(member);
    server->awaited += member->awaited;
}

static void set_lost(struct member *member)
{
    member->server->failed_count += !member_has_failed(member);
    member->lost = true;
    TRACE("lost %s: %s", member->join.node, strerror(member->channel.cause ? member->channel.cause : ETIMEDOUT));
    channel_close(&member->channel);
    update_awaited(member);
}

static bool add_member(struct member *member)
{
    struct server *server = member->server;

    if (member->join.tasks == 0 || server_is_complete(server) || server->member_count == MAX_NODES)
        return false;
    member->state = MEMBER_JOINED;
    *ARENA_PUSH(server->arena, server->members, server->member_count) = member;
    server->tasks += member->join.tasks;
    server->world_size = LARGER(server->world_size, member->join.world_size);
    return true;
}

static void take_join(struct member *member, const json_t *message)
{
    struct server *server = member->server;
    struct join *join = &member->join;
    struct error error;

    if (!message_is(message, "join") || !record_from_json(server->arena, join_fields, message, join, &error) ||
        !add_member(member)) {
        channel_close(&member->channel);
        return;
    }
    if (join->protocol != protocol_version)
        member_fail(member,
                    arena_format(server->arena, "it has version %.20s (protocol %u), and the launching host %s (%u)",
                                 join->release, join->protocol, COMM_TUNE_VERSION, protocol_version));
}

bool member_read(struct member *member, struct arena *arena, const struct field *fields, const json_t *message,
                 void *record)
{
    struct error error;
    const bool valid = record_from_json(arena, fields, message, record, &error);

    if (!valid)
        member_fail(member, error.text);
    return valid;
}

/* `ready` counts only after the proposal, and `receipt` only after the verdict. */
static void take_confirmation(void *context, const json_t *message)
{
    struct member *member = context;
    const enum member_state state = message_is(message, "ready") ? MEMBER_READY : MEMBER_INFORMED;

    if (state > member->state && state <= member->server->allowed && (state == MEMBER_INFORMED || !member->fault))
        member->state = state;
}

static void take_fault(void *context, const json_t *message)
{
    struct member *member = context;

    member_fail(member, json_get_text(member->server->arena, message, "cause", ""));
}

static void take_nodes(void *context, const json_t *message)
{
    struct server *server = ((struct member *)context)->server;

    server->node_list = json_get_text(server->arena, message, "list", "");
}

static void take_trace(void *context, const json_t *message)
{
    const struct member *member = context;

    if (trace_enabled)
        trace_print((void *)member->join.node, json_get_text(member->server->arena, message, "line", ""));
}

static const struct handler session_handlers[] = {
    {"ready", take_confirmation}, {"receipt", take_confirmation}, {"fault", take_fault},
    {"nodes", take_nodes},        {"trace", take_trace},          {0},
};

static void member_changed(void *context)
{
    struct member *member = context;

    for (json_t *message = NULL; (message = channel_receive(&member->channel)); json_decref(message)) {
        if (member->state == MEMBER_CONNECTED) {
            take_join(member, message);
            continue;
        }
        message_dispatch(session_handlers, member, message);
        if (!member->fault)
            message_dispatch(member->server->handlers, member, message);
    }
    if (member->channel.cause == EPROTO && member->state != MEMBER_CONNECTED)
        member_fail(member, "it sent a message that is corrupt, or larger than the limit of 8 MiB");
    if (member->channel.state == CHANNEL_CLOSED && !member->closed_ms)
        member->closed_ms = now_ms();
    /* An agent that is ready has stored the plan on its node, and is no longer needed. */
    if (member->channel.state == CHANNEL_CLOSED && member->state == MEMBER_JOINED)
        set_lost(member);
    update_awaited(member);
}

struct secret_text failure_token(const struct secret *secret)
{
    const struct secret derived = secret_derive(secret, FAILURE_REPORT_MAGIC, strlen(FAILURE_REPORT_MAGIC));
    struct secret_text token = secret_format(&derived);

    token.text[FAILURE_TOKEN_LENGTH] = '\0';
    return token;
}

static bool has_joined(const struct server *server, uint32_t first_rank)
{
    for (size_t i = 0; i < server->member_count; i++)
        if (server->members[i]->join.first_rank == first_rank)
            return true;
    return false;
}

/* The node becomes a member that has failed. Its report fits one packet, and may come on several addresses. */
static bool take_failure_report(struct server *server, int fd, const struct failure_report_header *header)
{
    struct failure_report report;

    if (sodium_memcmp(header->token, failure_token(server->secret).text, sizeof header->token) != 0 ||
        recv(fd, &report, sizeof report, 0) != (ssize_t)sizeof report)
        return false;
    send(fd, "+", 1, MSG_NOSIGNAL);
    close(fd);
    if (has_joined(server, ntohl(report.first_rank)))
        return true;

    struct member *member = arena_alloc(server->arena, 1, server->member_size);
    member->server = server;
    member->join = (struct join){.node = arena_format(server->arena, "%.255s", report.node),
                                 .first_rank = ntohl(report.first_rank),
                                 .tasks = ntohl(report.tasks),
                                 .world_size = ntohl(report.world_size),
                                 .job_id = ntohl(report.job_id),
                                 .step_id = ntohl(report.step_id)};
    if (add_member(member))
        member_fail(member, arena_format(server->arena, "%.511s", report.cause));
    member->lost = member->lacks_agent = true;
    return true;
}

static bool admit(void *context, int fd, const void *first_bytes)
{
    enum { MOST_CONNECTIONS = 4 * MAX_NODES };
    struct server *server = context;
    struct hello hello;

    _Static_assert(sizeof hello == sizeof(struct failure_report_header), "the listener reads either");
    if (memcmp(first_bytes, FAILURE_REPORT_MAGIC, strlen(FAILURE_REPORT_MAGIC)) == 0)
        return take_failure_report(server, fd, first_bytes);
    memcpy(&hello, first_bytes, sizeof hello);
    if (!hello_is_authentic(&hello, server->secret) || server->connection_count == MOST_CONNECTIONS)
        return false;

    struct member *member = arena_alloc(server->arena, 1, server->member_size);
    member->server = server;
    channel_accept(&member->channel, server->loop, server->secret, fd, &hello);
    member->channel.changed = member_changed;
    member->channel.context = member;
    *ARENA_PUSH(server->arena, server->connections, server->connection_count) = member;
    return true;
}

bool server_open(struct server *server, int listen_fd)
{
    listener_open(&server->listener, server->loop, sizeof(struct hello), admit, server);
    return listener_listen(&server->listener, listen_fd);
}

void server_close(struct server *server)
{
    listener_close(&server->listener);
    for (size_t i = 0; i < server->connection_count; i++)
        channel_close(&server->connections[i]->channel);
}

bool server_is_complete(const struct server *server)
{
    return server->member_count > 0 && server->tasks >= server->world_size;
}

static int compare_ranks(const void *left, const void *right)
{
    const uint32_t a = (*(struct member *const *)left)->join.first_rank;
    const uint32_t b = (*(struct member *const *)right)->join.first_rank;

    return (a > b) - (a < b);
}

bool server_turn(struct server *server, int64_t deadline)
{
    return !*server->cancelled && loop_turn(server->loop, deadline);
}

bool server_wait_for_joins(struct server *server, int64_t deadline)
{
    while (!server_is_complete(server) && server->member_count < MAX_NODES && !server->listener.local_errno &&
           server_turn(server, deadline))
        continue;
    if (server->member_count > 0)
        qsort(server->members, server->member_count, sizeof(struct member *), compare_ranks);
    return server_is_complete(server);
}

void server_await(struct server *server, bool (*has_answered)(const struct member *))
{
    server->has_answered = has_answered;
    for (size_t i = 0; i < server->member_count; i++)
        update_awaited(server->members[i]);
}

void server_wait(struct server *server, bool (*has_answered)(const struct member *), int64_t deadline)
{
    for (server_await(server, has_answered); server->awaited > 0 && server_turn(server, deadline);)
        continue;
}

void server_drop_awaited(struct server *server)
{
    for (size_t i = 0; i < server->member_count; i++)
        if (server->members[i]->awaited)
            set_lost(server->members[i]);
}

void server_remove_failed(struct server *server)
{
    size_t kept = 0;

    for (size_t i = 0; i < server->member_count; i++) {
        struct member *member = server->members[i];

        if (member_has_failed(member))
            channel_close(&member->channel);
        else
            server->members[kept++] = member;
        update_awaited(member);
    }
    server->member_count = kept;
    server->failed_count = 0;
}

bool server_collect(struct server *server, bool (*has_answered)(const struct member *))
{
    const int64_t deadline = now_ms() + server->reply_ms;

    server_await(server, has_answered);
    while (server->awaited > 0 && server->failed_count == 0 && server_turn(server, deadline))
        continue;
    if (server->failed_count > 0 || *server->cancelled)
        return false;
    server_drop_awaited(server);
    return server->failed_count == 0;
}

void server_broadcast(struct server *server, const char *type, json_t *body)
{
    const char *text = json_compact(server->arena, message_new(type, body));

    for (size_t i = 0; i < server->member_count; i++)
        channel_send_text(&server->members[i]->channel, text);
}

static bool has_confirmed(const struct member *member)
{
    return member->state >= member->server->allowed;
}

bool server_propose(struct server *server, const char *const *proposals)
{
    const int64_t deadline = now_ms() + server->reply_ms;

    server->allowed = MEMBER_READY;
    for (size_t i = 0; i < server->member_count; i++)
        channel_send_text(&server->members[i]->channel, proposals[i]);
    /* If this process was delayed past the deadline, some agents may have timed out by now. */
    return server_collect(server, has_confirmed) && now_ms() <= deadline;
}

/* The agents stay until `done`, so that one that missed the verdict can ask its peers. */
void server_announce(struct server *server, enum outcome verdict)
{
    server->allowed = MEMBER_INFORMED;
    server_broadcast(server, "verdict", json_pack("{si}", "outcome", verdict));
    server_wait(server, has_confirmed, now_ms() + server->reply_ms);
    /* One that disconnected may still be asking. The others wait for it if this side closes without `done`. */
    for (size_t i = 0; i < server->member_count; i++)
        if (server->members[i]->state == MEMBER_READY)
            return;
    server_broadcast(server, "done", NULL);
}
