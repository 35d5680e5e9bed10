/* Starts the coordinator and the agent, and survives any failure of theirs. It needs libc alone. */
#pragma once

#include "core/spawn/request.h"
#include "core/util/os/process.h"

/* Puts the session's variables into this process's environment. The coordinator ends when its link closes, at the
 * latest. */
bool spawn_coordinator(const char *helper, const struct coordinator_request *request, struct child *coordinator,
                       struct error *error);

/* Waits for the agent, and stores its answer without parsing it. Where there is none, the plan's outcome stays unknown.
 */
void run_agent(const char *helper, const struct agent_request *request, const struct environment *job,
               struct node_plan *plan);

void describe_program(char *const *argv, struct agent_request *request);

struct fallback fallback_from_options(const struct options *options);
struct fallback fallback_from_session_env(const struct environment *job);
