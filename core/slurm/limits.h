/* The resource limits that MPI and NCCL can exhaust. */
#pragma once

#include "core/util/os/environment.h"

enum limit { LIMIT_MEMLOCK, LIMIT_FILES };

/* The most that a task can have: the hard limit, or what the user passed on with --propagate. */
uint64_t limit_ceiling(const struct environment *job, enum limit limit);

/* Where the task's soft limit would be below `least`, raises it towards `most`. */
void limit_raise(const struct environment *job, enum limit limit, uint64_t least, uint64_t most);
