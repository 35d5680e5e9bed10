#include "core/prove/names.h"

#include "core/base/socket.h"
#include "core/base/string.h"

static void resolve_all(void *context)
{
    const struct name_check *check = context;

    for (size_t i = 0; i < check->count; i++)
        check->names[i].resolved = resolve_name(check->names[i].name);
}

void name_check_start(struct name_check *check, struct arena *arena, struct loop *loop, const struct card *peers,
                      size_t peer_count)
{
    for (const struct card *peer = peers; peer < peers + peer_count; peer++) {
        *ARENA_PUSH(arena, check->names, check->count) = (struct bad_name){.node = peer->node, .name = peer->hostname};
        /* JAX takes the scheduler's name for the first node. */
        if (peer->node == 0 && !streq(peer->name, peer->hostname))
            *ARENA_PUSH(arena, check->names, check->count) = (struct bad_name){.node = peer->node, .name = peer->name};
    }
    chore_start(&check->chore, loop, resolve_all, check);
}

bool name_check_is_running(const struct name_check *check)
{
    return chore_is_running(&check->chore);
}

struct bad_name name_check_result(const struct name_check *check, size_t index)
{
    const struct bad_name *name = &check->names[index];

    return check->chore.done ? *name : (struct bad_name){.node = name->node, .name = name->name};
}
