/* Names the nodes on which comm-tune itself failed. */
#include "core/coordinator/coordinator.h"

#include "core/util/clock.h"

#include <stdlib.h>
#include <string.h>

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

/* Slurm tells only the nodes which nodes a step has. */
struct strings missing_nodes(struct coordinator *coordinator)
{
    struct arena *arena = &coordinator->arena;
    struct server *server = &coordinator->server;
    const int64_t deadline = now_ms() + server->reply_ms / 3;
    struct strings expected = {0}, joined = {0}, missing = {0};
    struct error ignored;

    for (size_t i = 0; i < SMALLER(server->member_count, 2); i++)
        channel_send(&server->members[i]->channel, "who", NULL);
    while (server->member_count > 0 && !server->node_list && server_turn(server, deadline))
        continue;
    for (size_t i = 0; i < server->member_count; i++)
        strings_add(arena, &joined, server->members[i]->join.node);
    if (!server->node_list || joined.count == 0 || !hostlist_expand(arena, server->node_list, &expected, &ignored))
        return missing;
    qsort(joined.items, joined.count, sizeof *joined.items, compare_names);
    for (size_t i = 0; i < expected.count; i++)
        if (!bsearch(&expected.items[i], joined.items, joined.count, sizeof *joined.items, compare_names))
            strings_add(arena, &missing, expected.items[i]);
    return missing;
}

const char *describe_launch_failure(struct coordinator *coordinator, struct strings *nodes)
{
    struct arena *arena = &coordinator->arena;
    const struct server *server = &coordinator->server;
    struct strings faulty = {0}, lost = {0};
    const uint32_t waited_ms = (uint32_t)(now_ms() - coordinator->began_ms);
    const struct member *first_faulty = NULL;

    for (size_t i = 0; i < server->member_count; i++) {
        const struct member *member = server->members[i];

        if (member->fault && !first_faulty)
            first_faulty = member;
        if (member_has_failed(member))
            strings_add(arena, member->fault ? &faulty : &lost, member->join.node);
    }
    *nodes = first_faulty ? faulty : lost;
    if (faulty.count == 1 && first_faulty->lacks_agent)
        return first_faulty->fault;
    if (first_faulty)
        return arena_format(arena, "comm-tune cannot work on %s: %.300s", hostlist_brief(arena, &faulty),
                            first_faulty->fault);
    if (server->member_count == MAX_NODES && !server_is_complete(server))
        return arena_format(arena, "the step has more than the limit of %d nodes", MAX_NODES);
    if (server->listener.local_errno)
        return arena_format(arena, "comm-tune cannot accept more nodes: accept failed: %s",
                            strerror(server->listener.local_errno));
    if (!server_is_complete(server)) {
        *nodes = missing_nodes(coordinator);
        return arena_format(arena, "%s did not join within %u s (a slow prolog, a missing helper or a firewall)",
                            nodes->count ? hostlist_brief(arena, nodes) : "some nodes",
                            SMALLER(coordinator->deadlines.join, waited_ms) / 1000);
    }
    if (lost.count > 0)
        return arena_format(arena, "comm-tune's helper on %s stopped answering", hostlist_brief(arena, &lost));
    return coordinator->failure ? coordinator->failure : "the launch was delayed or cancelled";
}

bool agents_failed_to_start(const struct coordinator *coordinator)
{
    const struct server *server = &coordinator->server;
    size_t faulty = 0, without_agent = 0;

    for (size_t i = 0; i < server->member_count; i++) {
        faulty += server->members[i]->fault != NULL;
        without_agent += server->members[i]->lacks_agent;
    }
    return faulty > 0 && faulty == without_agent;
}
