/* The coordinator's agents: who has joined, and what each has said. */
#pragma once

#include "core/base/doorway.h"
#include "core/exchange/channel.h"
#include "core/exchange/messages.h"

enum progress { PROGRESS_CONNECTED, PROGRESS_JOINED, PROGRESS_SURVEYED, PROGRESS_READY, PROGRESS_INFORMED };

struct member {
    struct roster *roster;
    struct channel channel;
    enum progress progress;
    struct join join;
    struct survey survey;
    struct layout layout;
    bool has_layout;
    struct evidence_message report;
    struct arena report_arena;
    struct reading_message reading;
    const char *fault; /* what the agent, or its release, says is wrong */
    bool lost;         /* it hung up or fell silent, and gets no verdict */
    bool awaited;
};

struct roster {
    struct arena *arena;
    struct loop *loop;
    const struct secret *secret;
    struct doorway doorway;

    struct member **connections;
    size_t connection_count;
    struct member **members; /* those that have joined */
    size_t member_count;
    uint64_t tasks, world_size;
    size_t troubled; /* members that are lost, or have a fault */

    const char *node_list; /* the step's nodes, once an agent has been asked for them */
    bool takes_evidence;
    bool has_news; /* evidence or a layout has come since this was cleared */
    uint32_t poll, slot;
    json_t *placement; /* once an agent has been asked for it */
    bool (*has_answered)(const struct member *member);
    size_t awaited;
};

bool is_troubled(const struct member *member);

bool roster_open(struct roster *roster, int listener);
void roster_close(struct roster *roster);

bool roster_is_complete(const struct roster *roster);
void roster_sort(struct roster *roster);

/* From now on, `awaited` counts the members in good standing that have not answered. */
void roster_await(struct roster *roster, bool (*has_answered)(const struct member *));

/* Hangs up on the members that are still awaited. */
void roster_drop_awaited(struct roster *roster);

/* Goes on without the members that are lost or have a fault. */
void roster_remove_troubled(struct roster *roster);
