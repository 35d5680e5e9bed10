/*
 * The agent as a process. A node's first task starts it, so it is in that task's cgroup and process group, and Slurm
 * suspends and kills it with the step.
 */
#pragma once

#include "core/spawn/request.h"
#include "core/task/task.h"
#include "core/util/os/process.h"

struct agent_process {
    struct child child;
    bool stays; /* for the step's life, beside the tasks */
};

bool agent_start(struct agent_process *agent, const struct task_setup *setup, struct error *error);

/* Sends the request, and waits until the agent releases the tasks. False where it failed and left no answer. */
bool agent_run(struct agent_process *agent, const struct agent_request *request, const struct environment *job,
               struct node_plan *plan, struct error *error);

/* Leaves the task's program no child. An agent that was started and never run exits now. */
void agent_reap(struct agent_process *agent);
