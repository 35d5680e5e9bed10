/* The last stage, in each task just before its program. It needs libc alone. */
#pragma once

#include "core/bind/undo_log.h"
#include "core/model/node/node_plan.h"
#include "core/model/options.h"
#include "core/util/os/environment.h"

struct task {
    uint32_t rank, world_size;
    uint32_t local_rank, local_size;
};

/* Scripts use LOCAL_RANK as their device index. With NONE for that, it is the local rank. */
void offer_torch_ranks(struct undo_log *undo_log, const struct task *task, size_t device_index);

/* False where the task must not start. If the node got no verdict, the caller has rank 0 report that. */
bool apply(const struct node_plan *plan, struct fallback fallback, const struct task *task,
           const struct environment *environment);
