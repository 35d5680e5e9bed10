/* Only a task's parent is sure to learn its exit status. So slurmstepd passes it on to the agent that watches. */
#pragma once

#include "core/util/base.h"

#include <sys/types.h>

struct exit_status {
    uint32_t pid, status;
};

/* In slurmstepd. It reads nothing, and waits briefly for the agent to close. False where the agent did not. */
bool exit_status_send(const char *socket_name, uid_t user, struct exit_status status);

/* In the agent. Both return a descriptor, or -1. */
int exit_status_listen(const char *socket_name);
int exit_status_accept(int listen_fd, struct exit_status *status);
