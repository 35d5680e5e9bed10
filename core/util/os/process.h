/* The one way to start a child process. The caller may have threads, and a real uid of root. */
#pragma once

#include "core/util/base.h"

#include <sys/types.h>

/* The descriptors that comm-tune's helper finds: its request, a socket to its parent, and a file for its answer. */
enum { CHILD_REQUEST_FD = 0, CHILD_PARENT_FD = 3, CHILD_ANSWER_FD = 4, CHILD_FDS };

enum { FD_INHERIT = -1, FD_NULL = -2 };

struct process {
    char *const *arguments;   /* a program without a slash is searched in PATH */
    char *const *environment; /* NULL for the caller's */
    int fds[CHILD_FDS];       /* what its first `fd_count` descriptors become */
    size_t fd_count;
    bool isolated;  /* it keeps no other descriptor, no signal disposition, and only the effective uid and gid */
    bool own_group; /* Ctrl-C does not reach it, and it gets SIGTERM when the caller ends */
};

/* Returns 0 on failure. */
pid_t process_start(const struct process *process, struct error *error);
/* Both are false where it has not ended by the deadline. process_reap then kills it. */
bool process_wait(pid_t pid, int64_t deadline);
bool process_reap(pid_t pid, int64_t deadline, int *status);

struct child {
    pid_t pid; /* 0 where there is no child */
    int link;  /* the other end of CHILD_PARENT_FD: it closes when either process ends */
};

/* Starts comm-tune's helper, isolated. `answer` may be -1. */
bool child_start(struct child *child, const char *program, const char *subcommand, int request, int answer,
                 struct error *error);

/* Gives the child until the deadline to exit, then kills it. False, with the cause, unless it exited with 0. */
bool child_finish(struct child *child, int64_t deadline, struct error *error);
