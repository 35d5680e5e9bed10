/* The wrappers of one node meet on a local socket. The first task runs the agent, and hands its answer to the others.
 */
#pragma once

#include "core/bind/apply.h"
#include "core/runtime/arena.h"
#include "core/spawn/request.h"

struct local_tasks {
    const struct task *task;
    const char *node;
    int *guests;
    size_t guest_count;
};

/* For the first task: waits for the others, and adds their CPUs and GPUs up. */
bool gather_tasks(struct arena *arena, struct local_tasks *local_tasks, struct share *share);
void hand_out_plan(struct local_tasks *local_tasks, const struct node_plan *plan);

/* For the others. Where no plan comes, its outcome stays unknown. */
void fetch_plan(const struct local_tasks *local_tasks, struct node_plan *plan);
