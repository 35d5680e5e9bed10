/* A node's first task runs the agent, and sends the plan to the node's other tasks over a Unix socket. */
#pragma once

#include "core/bind/apply.h"
#include "core/runtime/arena.h"
#include "core/spawn/request.h"

struct local_tasks {
    const struct task *task;
    const char *node;
    int *peers;
    size_t peer_count;
};

/* For the first task: waits for the others, and adds their CPUs and GPUs up. */
bool gather_tasks(struct arena *arena, struct local_tasks *local_tasks, struct share *share);
void send_plan(struct local_tasks *local_tasks, const struct node_plan *plan);

/* For the others. Where no plan comes, its outcome stays unknown. */
void receive_plan(const struct local_tasks *local_tasks, struct node_plan *plan);
