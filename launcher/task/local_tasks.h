/* A node's first task runs the agent, and sends the plan to the node's other tasks over a Unix socket. */
#pragma once

#include "core/bind/apply.h"
#include "core/runtime/arena.h"

/* Where no plan comes, its outcome stays unknown. */
void obtain_plan(struct arena *arena, const struct task *task, char *const *program, struct node_plan *plan);
