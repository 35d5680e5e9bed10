/* Finds the coordinator among the addresses on the ticket. */
#pragma once

#include "core/rpc/channel.h"
#include "core/util/os/environment.h"

/* Returns an open channel that lives in the arena, or NULL. */
struct channel *connect_to_coordinator(struct arena *arena, struct loop *loop, const struct environment *job,
                                       const struct secret *secret, int64_t deadline, struct error *error);
