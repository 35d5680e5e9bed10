/* Starts the helper program from inside a process that is not ours: threaded, and perhaps with a real uid of root. */
#pragma once

#include "core/util/base.h"

#include <sys/types.h>

/* The descriptors that a child finds: its request, a socket to its parent, and a file for its answer. */
enum { CHILD_REQUEST_FD = 0, CHILD_PARENT_FD = 3, CHILD_ANSWER_FD = 4 };

struct child {
    pid_t pid; /* 0 where there is no child */
    int link;  /* the other end of CHILD_PARENT_FD: either side sees the other end by its closing */
};

/* The child has the caller's effective uid and gid as its only ones. `answer` may be -1. */
bool child_start(struct child *child, const char *program, const char *subcommand, int request, int answer,
                 struct error *error);

/* Gives the child until the deadline to exit, then kills it. False, with the cause, unless it exited with 0. */
bool child_finish(struct child *child, int64_t deadline, struct error *error);

/* False where the process had to be killed. */
bool reap_or_kill(pid_t pid, int64_t deadline, int *status);
