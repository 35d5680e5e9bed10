/* Starts the coordinator, and talks to it and to the agent. It survives any failure of theirs, and needs libc alone. */
#pragma once

#include "core/spawn/request.h"
#include "core/util/os/process.h"

/* Optional: starts the program, which then waits for its request. */
bool preload_coordinator(const char *helper, struct child *coordinator, struct error *error);

/* Puts the session's variables into this process's environment. `coordinator` is zeroed or preloaded, and ends when its
 * link closes, at the latest. */
bool spawn_coordinator(const char *helper, const struct coordinator_request *request, struct child *coordinator,
                       struct error *error);

enum { MAX_SESSION_ENV_SIZE = 4096 + MAX_PROFILE_TEXT };

/* Reads the session's variables into this process's environment. */
bool receive_session_env(int fd, int64_t deadline);

/* Over sockets, since RLIMIT_FSIZE also limits files in memory. */
bool send_request(struct child *child, const void *request, size_t size, const struct environment *job,
                  int64_t deadline);
bool send_plan(int fd, const struct node_plan *plan, int64_t deadline);

/* Unless the plan arrives whole, its outcome is unknown. */
bool receive_plan(int fd, struct node_plan *plan, int64_t deadline);

struct fallback fallback_from_options(const struct options *options);
struct fallback fallback_from_session_env(const struct environment *job);
