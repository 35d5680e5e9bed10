/* The one way to start a child process. The caller may have threads. */
#pragma once

#include "core/util/base.h"

#include <sys/types.h>

/*
 * The descriptors that comm-tune's helper finds: its request, a socket to its parent, and for an agent the root
 * directory of its tasks, which may be a container's.
 */
enum { CHILD_REQUEST_FD = 0, CHILD_PARENT_FD = 3, CHILD_TASK_ROOT_FD = 4, CHILD_FDS };

enum { FD_INHERIT = -1, FD_NULL = -2, FD_REQUEST_SOCKET = -3 };

struct process {
    char *const *arguments;   /* a program without a slash is searched in PATH */
    char *const *environment; /* NULL for the caller's */
    int fds[CHILD_FDS];       /* what its first `fd_count` descriptors become */
    size_t fd_count;
    int root_fd;           /* optional: its root directory, if the caller may use chroot(2) */
    bool isolated;         /* it keeps no other descriptor, and no signal disposition; one thread at a time */
    bool own_group;        /* Ctrl-C does not reach it, and it gets SIGTERM when the caller ends */
    bool ends_with_parent; /* by SIGKILL, so also while it is stopped */
    bool is_sibling;       /* if isolated: its parent is the caller's parent, so the caller cannot wait for it */
};

/* Returns 0 on failure. */
pid_t process_start(const struct process *process, struct error *error);
/* Both are false where it has not ended by the deadline. process_reap then kills it. */
bool process_wait(pid_t pid, int64_t deadline);
bool process_reap(pid_t pid, int64_t deadline, int *status);

struct child {
    pid_t pid;   /* 0 where there is no child */
    int link;    /* the other end of CHILD_PARENT_FD: it closes when either process ends */
    int request; /* the other end of CHILD_REQUEST_FD */
};

/* Starts comm-tune's helper, isolated. Of its descriptors, the caller gives standard error and CHILD_TASK_ROOT_FD. */
bool child_start(struct child *child, struct process process, struct error *error);

/* Gives the child until the deadline to exit, then kills it. False, with the cause, unless it exited with 0. */
bool child_finish(struct child *child, int64_t deadline, struct error *error);
