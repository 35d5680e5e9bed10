#include "core/rpc/server.h"

#include "core/rpc/inventory_record.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

bool has_failed(const struct member *member)
{
    return member->lost || member->fault;
}

static void set_fault(struct member *member, const char *fault)
{
    member->server->failed_count += !has_failed(member);
    member->fault = member->fault ? member->fault : arena_copy(member->server->arena, fault);
}

static void set_lost(struct member *member)
{
    member->server->failed_count += !has_failed(member);
    member->lost = true;
    channel_close(&member->channel);
}

static void take_join(struct member *member, const json_t *message)
{
    struct server *server = member->server;
    struct join *join = &member->join;
    struct error error;

    if (!record_from_json(server->arena, join_fields, message, join, &error) || join->tasks == 0 ||
        server_is_complete(server) || server->member_count == MAX_NODES) {
        channel_close(&member->channel);
        return;
    }
    member->progress = PROGRESS_JOINED;
    *ARENA_PUSH(server->arena, server->members, server->member_count) = member;
    server->tasks += join->tasks;
    server->world_size = LARGER(server->world_size, join->world_size);
    if (join->protocol != protocol_version)
        set_fault(member,
                  arena_format(server->arena, "it has version %.20s (protocol %u), and the launching host %s (%u)",
                               join->release, join->protocol, COMM_TUNE_VERSION, protocol_version));
}

static void take_results(struct member *member, const json_t *message)
{
    struct error error;

    arena_free(&member->report_arena);
    if (!record_from_json(&member->report_arena, results_message_fields, message, &member->report, &error)) {
        member->report = (struct results_message){0};
        set_fault(member, error.text);
    }
}

static void take_message(struct member *member, const json_t *message)
{
    struct server *server = member->server;
    struct error error;

    if (member->progress == PROGRESS_CONNECTED) {
        take_join(member, message);
    } else if (message_is(message, "receipt")) {
        member->progress = PROGRESS_INFORMED;
    } else if (message_is(message, "fault")) {
        set_fault(member, json_get_text(server->arena, message, "cause", ""));
    } else if (message_is(message, "nodes")) {
        server->node_list = json_get_text(server->arena, message, "list", "");
    } else if (member->fault) {
        return;
    } else if (message_is(message, "inventory") && member->progress == PROGRESS_JOINED) {
        member->progress = PROGRESS_INVENTORY;
        if (!inventory_from_json(server->arena, message, &member->inventory, &error))
            set_fault(member, error.text);
    } else if (message_is(message, "resources") && !member->has_resources) {
        member->has_resources = server->has_news = true;
        if (!record_from_json(server->arena, resources_fields, message, &member->resources, &error))
            set_fault(member, error.text);
    } else if (message_is(message, "results") && server->takes_results) {
        server->has_news = true;
        take_results(member, message);
    } else if (message_is(message, "same") && server->takes_results) {
        member->report.poll = (uint32_t)json_get_number(message, "poll", UINT32_MAX);
    } else if (message_is(message, "reading")) {
        if (!record_from_json(server->arena, measurement_message_fields, message, &member->measurement, &error))
            set_fault(member, error.text);
    } else if (message_is(message, "placement") && !server->placement) {
        server->placement = json_deep_copy(message);
    } else if (message_is(message, "ready")) {
        member->progress = PROGRESS_READY;
    }
}

static void update_awaited(struct member *member)
{
    struct server *server = member->server;

    server->awaited -= member->awaited;
    member->awaited = member->progress != PROGRESS_CONNECTED && member->channel.state == CHANNEL_OPEN &&
                      !server->has_answered(member);
    server->awaited += member->awaited;
}

static void member_changed(void *context)
{
    struct member *member = context;

    for (json_t *message = NULL; (message = channel_receive(&member->channel)); json_decref(message))
        take_message(member, message);
    if (member->channel.cause == EPROTO && member->progress != PROGRESS_CONNECTED)
        set_fault(member, "it sent a message that is damaged, or larger than the limit of 8 MiB");
    /* An agent that is ready has left the plan with its node, and is no longer needed. */
    if (member->channel.state == CHANNEL_CLOSED && member->progress != PROGRESS_CONNECTED &&
        member->progress < PROGRESS_READY)
        set_lost(member);
    update_awaited(member);
}

static bool admit(void *context, int fd, const void *first_bytes)
{
    enum { MOST_CONNECTIONS = 4 * MAX_NODES };
    struct server *server = context;
    struct hello hello;

    memcpy(&hello, first_bytes, sizeof hello);
    if (!hello_is_genuine(&hello, server->secret) || server->connection_count == MOST_CONNECTIONS)
        return false;

    struct member *member = ARENA_NEW(server->arena, struct member, 1);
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
    json_decref(server->placement);
    for (size_t i = 0; i < server->connection_count; i++) {
        channel_close(&server->connections[i]->channel);
        arena_free(&server->connections[i]->report_arena);
    }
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

void server_sort(struct server *server)
{
    if (server->member_count > 0)
        qsort(server->members, server->member_count, sizeof(struct member *), compare_ranks);
}

void server_await(struct server *server, bool (*has_answered)(const struct member *))
{
    server->has_answered = has_answered;
    for (size_t i = 0; i < server->member_count; i++)
        update_awaited(server->members[i]);
}

void server_drop_awaited(struct server *server)
{
    for (size_t i = 0; i < server->member_count; i++) {
        if (server->members[i]->awaited)
            set_lost(server->members[i]);
        update_awaited(server->members[i]);
    }
}

void server_remove_failed(struct server *server)
{
    size_t kept = 0;

    for (size_t i = 0; i < server->member_count; i++) {
        struct member *member = server->members[i];

        if (has_failed(member))
            channel_close(&member->channel);
        else
            server->members[kept++] = member;
        update_awaited(member);
    }
    server->member_count = kept;
    server->failed_count = 0;
}
