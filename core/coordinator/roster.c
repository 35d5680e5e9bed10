#include "core/coordinator/roster.h"

#include "core/survey/survey_json.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

bool is_troubled(const struct member *member)
{
    return member->lost || member->fault;
}

static void set_fault(struct member *member, const char *fault)
{
    member->roster->troubled += !is_troubled(member);
    member->fault = member->fault ? member->fault : arena_copy(member->roster->arena, fault);
}

static void set_lost(struct member *member)
{
    member->roster->troubled += !is_troubled(member);
    member->lost = true;
    channel_close(&member->channel);
}

static void take_join(struct member *member, const json_t *message)
{
    struct roster *roster = member->roster;
    struct join *join = &member->join;
    struct error error;

    if (!record_from_json(roster->arena, join_fields, message, join, &error) || join->tasks == 0 ||
        roster_is_complete(roster) || roster->member_count == MAX_NODES) {
        channel_close(&member->channel);
        return;
    }
    member->progress = PROGRESS_JOINED;
    *ARENA_PUSH(roster->arena, roster->members, roster->member_count) = member;
    roster->tasks += join->tasks;
    roster->world_size = LARGER(roster->world_size, join->world_size);
    if (join->protocol != protocol_version)
        set_fault(member,
                  arena_format(roster->arena, "it has version %.20s (protocol %u), and the launching host %s (%u)",
                               join->release, join->protocol, COMM_TUNE_VERSION, protocol_version));
}

static void take_evidence(struct member *member, const json_t *message)
{
    struct error error;

    arena_free(&member->report_arena);
    if (!record_from_json(&member->report_arena, evidence_message_fields, message, &member->report, &error)) {
        member->report = (struct evidence_message){0};
        set_fault(member, error.text);
    }
}

static void take_message(struct member *member, const json_t *message)
{
    struct roster *roster = member->roster;
    struct error error;

    if (member->progress == PROGRESS_CONNECTED) {
        take_join(member, message);
    } else if (message_is(message, "receipt")) {
        member->progress = PROGRESS_INFORMED;
    } else if (message_is(message, "fault")) {
        set_fault(member, json_get_text(roster->arena, message, "cause", ""));
    } else if (message_is(message, "nodes")) {
        roster->node_list = json_get_text(roster->arena, message, "list", "");
    } else if (member->fault) {
        return;
    } else if (message_is(message, "survey") && member->progress == PROGRESS_JOINED) {
        member->progress = PROGRESS_SURVEYED;
        if (!survey_from_json(roster->arena, message, &member->survey, &error))
            set_fault(member, error.text);
    } else if (message_is(message, "layout") && !member->has_layout) {
        member->has_layout = roster->has_news = true;
        if (!record_from_json(roster->arena, layout_fields, message, &member->layout, &error))
            set_fault(member, error.text);
    } else if (message_is(message, "evidence") && roster->takes_evidence) {
        roster->has_news = true;
        take_evidence(member, message);
    } else if (message_is(message, "same") && roster->takes_evidence) {
        member->report.poll = (uint32_t)json_get_number(message, "poll", UINT32_MAX);
    } else if (message_is(message, "reading")) {
        if (!record_from_json(roster->arena, reading_message_fields, message, &member->reading, &error))
            set_fault(member, error.text);
    } else if (message_is(message, "placement") && !roster->placement) {
        roster->placement = json_deep_copy(message);
    } else if (message_is(message, "ready")) {
        member->progress = PROGRESS_READY;
    }
}

static void update_awaited(struct member *member)
{
    struct roster *roster = member->roster;

    roster->awaited -= member->awaited;
    member->awaited = member->progress != PROGRESS_CONNECTED && member->channel.state == CHANNEL_OPEN &&
                      !roster->has_answered(member);
    roster->awaited += member->awaited;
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
    struct roster *roster = context;
    struct hello hello;

    memcpy(&hello, first_bytes, sizeof hello);
    if (!hello_is_genuine(&hello, roster->secret) || roster->connection_count == MOST_CONNECTIONS)
        return false;

    struct member *member = ARENA_NEW(roster->arena, struct member, 1);
    member->roster = roster;
    channel_accept(&member->channel, roster->loop, roster->secret, fd, &hello);
    member->channel.changed = member_changed;
    member->channel.context = member;
    *ARENA_PUSH(roster->arena, roster->connections, roster->connection_count) = member;
    return true;
}

bool roster_open(struct roster *roster, int listener)
{
    doorway_open(&roster->doorway, roster->loop, sizeof(struct hello), admit, roster);
    return doorway_listen(&roster->doorway, listener);
}

void roster_close(struct roster *roster)
{
    doorway_close(&roster->doorway);
    json_decref(roster->placement);
    for (size_t i = 0; i < roster->connection_count; i++) {
        channel_close(&roster->connections[i]->channel);
        arena_free(&roster->connections[i]->report_arena);
    }
}

bool roster_is_complete(const struct roster *roster)
{
    return roster->member_count > 0 && roster->tasks >= roster->world_size;
}

static int compare_ranks(const void *left, const void *right)
{
    const uint32_t a = (*(struct member *const *)left)->join.first_rank;
    const uint32_t b = (*(struct member *const *)right)->join.first_rank;

    return (a > b) - (a < b);
}

void roster_sort(struct roster *roster)
{
    if (roster->member_count > 0)
        qsort(roster->members, roster->member_count, sizeof(struct member *), compare_ranks);
}

void roster_await(struct roster *roster, bool (*has_answered)(const struct member *))
{
    roster->has_answered = has_answered;
    for (size_t i = 0; i < roster->member_count; i++)
        update_awaited(roster->members[i]);
}

void roster_drop_awaited(struct roster *roster)
{
    for (size_t i = 0; i < roster->member_count; i++) {
        if (roster->members[i]->awaited)
            set_lost(roster->members[i]);
        update_awaited(roster->members[i]);
    }
}

void roster_remove_troubled(struct roster *roster)
{
    size_t kept = 0;

    for (size_t i = 0; i < roster->member_count; i++) {
        struct member *member = roster->members[i];

        if (is_troubled(member))
            channel_close(&member->channel);
        else
            roster->members[kept++] = member;
        update_awaited(member);
    }
    roster->member_count = kept;
    roster->troubled = 0;
}
