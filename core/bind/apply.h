/* The last stage, in each task just before its program. It needs libc alone. */
#pragma once

#include "core/model/node/node_plan.h"
#include "core/util/os/environment.h"

struct task {
    uint32_t rank, world_size;
    uint32_t local_rank, local_size;
};

/* What a task does where its node got no verdict. */
struct fallback {
    bool stop, quiet, unlogged;
};

/* False where the task must not start. The first task speaks for a step whose first node got no verdict. */
bool apply(const struct node_plan *plan, struct fallback fallback, const struct task *task,
           const struct environment *environment);

/* The one message for a failure of comm-tune itself. False where the job must not start. */
bool report_unchecked(struct fallback fallback, const char *cause, const struct environment *environment);
