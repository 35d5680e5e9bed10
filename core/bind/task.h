/* Binds one task to its CPUs, and sets its GPU and NIC variables. */
#pragma once

#include "core/bind/apply.h"
#include "core/bind/undo_log.h"

/* Returns the device index of the task's first GPU, or NONE. */
size_t bind_task(const struct node_plan *plan, const struct task *task, struct undo_log *undo_log);

/*
 * The CPUs of all the step's tasks on this node, as one of them can tell. False, with the task's own CPUs, where
 * anything but Slurm has bound it.
 */
bool find_step_cpus(const struct environment *environment, uint32_t local_rank, struct bitset *cpus);
