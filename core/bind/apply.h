/* The last stage, in each task just before its program. It needs libc alone. */
#pragma once

#include "core/model/node/node_plan.h"
#include "core/report/finding/unchecked.h"

struct task {
    uint32_t rank, world_size;
    uint32_t local_rank, local_size;
};

/* False where the task must not start. The first task speaks for a step whose first node got no verdict. */
bool apply(const struct node_plan *plan, struct fallback fallback, const struct task *task,
           const struct environment *environment);
