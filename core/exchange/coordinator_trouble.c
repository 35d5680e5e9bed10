/* Names the nodes on which comm-tune itself failed. */
#include "core/exchange/coordinator.h"

#include "core/base/clock.h"

#include <stdlib.h>
#include <string.h>

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

/* Slurm tells only the nodes which nodes a step has. */
static const char *ask_for_node_list(struct coordinator *coordinator)
{
    const struct roster *roster = &coordinator->roster;
    const int64_t deadline = now_ms() + coordinator->deadlines.reply / 3;

    for (size_t i = 0; i < SMALLER(roster->member_count, 2); i++)
        channel_send(&roster->members[i]->channel, "who", NULL);
    while (roster->member_count > 0 && !roster->node_list && coordinator_turn(coordinator, deadline))
        continue;
    return roster->node_list;
}

static const char *missing_nodes(struct coordinator *coordinator)
{
    struct arena *arena = &coordinator->arena;
    const struct roster *roster = &coordinator->roster;
    const char *listed = ask_for_node_list(coordinator);
    struct hostlist expected = {0}, joined = {0}, missing = {0};
    struct error ignored;

    for (size_t i = 0; i < roster->member_count; i++)
        hostlist_add(arena, &joined, roster->members[i]->join.node);
    if (!listed || joined.count == 0 || !hostlist_expand(arena, listed, &expected, &ignored))
        return "some nodes";
    qsort(joined.names, joined.count, sizeof *joined.names, compare_names);
    for (size_t i = 0; i < expected.count; i++)
        if (!bsearch(&expected.names[i], joined.names, joined.count, sizeof *joined.names, compare_names))
            hostlist_add(arena, &missing, expected.names[i]);
    return missing.count ? hostlist_brief(arena, &missing) : "some nodes";
}

const char *describe_trouble(struct coordinator *coordinator)
{
    struct arena *arena = &coordinator->arena;
    const struct roster *roster = &coordinator->roster;
    struct hostlist faulty = {0}, lost = {0};
    const char *fault = NULL;

    for (size_t i = 0; i < roster->member_count; i++) {
        const struct member *member = roster->members[i];

        fault = fault ? fault : member->fault;
        if (member->fault || member->lost)
            hostlist_add(arena, member->fault ? &faulty : &lost, member->join.node);
    }
    if (fault)
        return arena_format(arena, "comm-tune cannot work on %s: %.300s", hostlist_brief(arena, &faulty), fault);
    if (roster->doorway.local_errno)
        return arena_format(arena, "comm-tune cannot take more nodes: %s", strerror(roster->doorway.local_errno));
    if (!roster_is_complete(roster))
        return arena_format(arena, "%s did not join within %u s (a slow prolog, a missing helper or a firewall)",
                            missing_nodes(coordinator), coordinator->deadlines.join / 1000);
    if (lost.count > 0)
        return arena_format(arena, "comm-tune's helper on %s stopped answering", hostlist_brief(arena, &lost));
    return coordinator->trouble ? coordinator->trouble : "the launch was held up or cancelled";
}
