/* The coordinator's agents: who has joined, and what each has said. */
#pragma once

#include "core/rpc/channel.h"
#include "core/rpc/listener.h"
#include "core/rpc/messages.h"

enum progress { PROGRESS_CONNECTED, PROGRESS_JOINED, PROGRESS_INVENTORY, PROGRESS_READY, PROGRESS_INFORMED };

struct member {
    struct server *server;
    struct channel channel;
    enum progress progress;
    struct join join;
    struct inventory inventory;
    struct resources resources;
    bool has_resources;
    struct results_message report;
    struct arena report_arena;
    struct measurement_message measurement;
    const char *fault; /* what the agent, or its release, says is wrong */
    bool lost;         /* it hung up or fell silent, and gets no verdict */
    bool awaited;
};

struct server {
    struct arena *arena;
    struct loop *loop;
    const struct secret *secret;
    struct listener listener;

    struct member **connections;
    size_t connection_count;
    struct member **members; /* those that have joined */
    size_t member_count;
    uint64_t tasks, world_size;
    size_t failed_count; /* members that are lost, or have a fault */

    const char *node_list; /* the step's nodes, once an agent has been asked for them */
    bool takes_results;
    bool has_news; /* evidence or a layout has come since this was cleared */
    uint32_t poll, slot;
    json_t *placement; /* once an agent has been asked for it */
    bool (*has_answered)(const struct member *member);
    size_t awaited;
};

bool has_failed(const struct member *member);

bool server_open(struct server *server, int listen_fd);
void server_close(struct server *server);

bool server_is_complete(const struct server *server);
void server_sort(struct server *server);

/* From now on, `awaited` counts the members in good standing that have not answered. */
void server_await(struct server *server, bool (*has_answered)(const struct member *));

/* Hangs up on the members that are still awaited. */
void server_drop_awaited(struct server *server);

/* Goes on without the members that are lost or have a fault. */
void server_remove_failed(struct server *server);
