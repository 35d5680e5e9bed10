/*
 * What every task does just before its program, under the plugin and the launcher alike. It runs as the user, in the
 * task's own process, so Slurm can suspend or cancel it like any task. It needs libc alone.
 */
#pragma once

#include "core/bind/apply.h"

struct task_setup {
    struct task task;
    const struct environment *job;
    char *const *program;
    bool program_is_missing;
    uint32_t job_id, step_id;
    uint32_t port_offset;    /* tells steps apart that have no numbers */
    const char *helper;      /* the comm-tune program */
    int host_root_fd;        /* optional: the host's root directory, in case the task has entered a container */
    const char *socket_name; /* the same in all tasks of the step on this node, and unknown to other users */
};

/* Waits for the node's plan, applies it, and removes the session's variables. False where the task must not start. */
bool prepare_task(const struct task_setup *setup);
