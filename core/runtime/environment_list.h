/* An environment held as data. The agent keeps the job's this way, so that no library in it obeys a job's variable. */
#pragma once

#include "core/runtime/arena.h"
#include "core/util/os/environment.h"

/* `block` holds "NAME=value" entries, each ended by a NUL. */
struct environment environment_from_block(struct arena *arena, const char *block, size_t size);
