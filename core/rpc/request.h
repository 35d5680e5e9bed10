/* The helper's two roles in a launch. Each is a process of its own, started through spawn.h. */
#pragma once

#include "core/runtime/arena.h"
#include "core/spawn/request.h"
#include "core/util/os/environment.h"

/* What the helper exits with when its request is not one that it knows. */
enum { EXIT_BAD_REQUEST = 76 };

bool request_read(struct arena *arena, void *request, size_t request_size, struct environment *job,
                  struct error *error);

int coordinator_main(void);
int agent_main(void);
