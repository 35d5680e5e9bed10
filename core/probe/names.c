#include "core/probe/names.h"

#include "core/util/net/socket.h"
#include "core/util/string.h"

static void resolve_all(void *context)
{
    const struct name_check *check = context;

    for (size_t i = 0; i < check->count; i++)
        check->names[i].resolved = resolve_name(check->names[i].name);
}

void name_check_start(struct name_check *check, struct arena *arena, struct loop *loop, const struct peer_info *peers,
                      size_t peer_count)
{
    for (const struct peer_info *peer = peers; peer < peers + peer_count; peer++) {
        *ARENA_PUSH(arena, check->names, check->count) = (struct bad_name){.node = peer->node, .name = peer->hostname};
        /* JAX takes the scheduler's name for the first node. */
        if (peer->node == 0 && !streq(peer->name, peer->hostname))
            *ARENA_PUSH(arena, check->names, check->count) = (struct bad_name){.node = peer->node, .name = peer->name};
    }
    loop_worker_start(&check->worker, loop, resolve_all, NULL, check);
}

bool name_check_is_running(const struct name_check *check)
{
    return loop_worker_is_running(&check->worker);
}

struct bad_name name_check_result(const struct name_check *check, size_t index)
{
    const struct bad_name *name = &check->names[index];

    return check->worker.done ? *name : (struct bad_name){.node = name->node, .name = name->name};
}
