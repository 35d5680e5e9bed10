/* A node's first task runs the agent. The others describe themselves to it over a Unix socket, and get the plan. */
#pragma once

#include "core/spawn/request.h"
#include "core/task/task.h"

struct local_tasks {
    int listen_fd, listen_errno;
    int fds[MAX_TASKS_PER_NODE];
    size_t count;
    bool any_is_bound; /* by another plugin or a prolog */
};

/* In the first task, in this order. The second adds the tasks, with their CPUs and GPUs, to the request. */
void local_tasks_listen(struct local_tasks *others, const struct task_setup *setup);
bool local_tasks_gather(struct local_tasks *others, const struct task_setup *setup, struct agent_request *request,
                        struct error *error);
void local_tasks_release(struct local_tasks *others, const struct task_setup *setup, struct node_plan *plan);

/* In the other tasks. Where no plan comes, its outcome stays unknown. */
void local_tasks_receive(const struct task_setup *setup, struct node_plan *plan);
