/* Resolves the peers' names, because torchrun and JAX meet at a name and not at an address. */
#pragma once

#include "core/model/probe.h"
#include "core/runtime/arena.h"
#include "core/runtime/loop.h"

struct name_check {
    struct loop_worker worker;
    struct bad_name *names;
    size_t count;
};

void name_check_start(struct name_check *check, struct arena *arena, struct loop *loop, const struct peer_info *peers,
                      size_t peer_count);
bool name_check_is_running(const struct name_check *check);

/* A name has no address for as long as the resolver is at work. */
struct bad_name name_check_result(const struct name_check *check, size_t index);
