#include "core/spawn/fork_agent.h"

#include "core/spawn/session_env.h"
#include "core/spawn/spawn.h"
#include "core/util/clock.h"
#include "core/util/net/local_socket.h"
#include "core/util/os/file.h"
#include "core/util/os/worker.h"
#include "core/util/string.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static struct {
    int listen_fd;
    char entries[MAX_SESSION_ENV_SIZE];
    size_t size;
} server;

static const char *socket_name(pid_t mpirun)
{
    static char name[48];

    snprintf(name, sizeof name, "mpirun-%" PRIu64 "-%ld",
             environment_number(&process_environment, "SLURM_JOB_ID", UINT32_MAX, 0), (long)mpirun);
    return name;
}

int listen_for_ranks(pid_t mpirun)
{
    return local_listen(socket_name(mpirun));
}

/* Until srun ends, or accept fails for good. */
static void serve(void *unused, const struct worker *worker)
{
    (void)unused, (void)worker;
    for (;;) {
        if (!wait_for_fd(server.listen_fd, POLLIN, INT64_MAX))
            continue;
        int fd = accept_connection(server.listen_fd);

        if (fd < 0)
            break;
        if (peer_is_own_user(fd))
            send_whole(fd, server.entries, server.size, now_ms());
        close_fd(&fd);
    }
    close_fd(&server.listen_fd);
}

bool serve_session_env(int listen_fd)
{
    server.listen_fd = listen_fd;
    for (char **entry = environ; *entry; entry++)
        if (starts_with(*entry, SESSION_ENV_PREFIX) && server.size + strlen(*entry) + 2 <= sizeof server.entries)
            server.size = (size_t)(stpcpy(server.entries + server.size, *entry) + 1 - server.entries);
    server.size++;
    return worker_start(serve, NULL, NULL) != NULL;
}

void fetch_session_env(void)
{
    int fd = local_connect(socket_name(getppid()));

    if (fd >= 0 && peer_is_own_user(fd))
        receive_session_env(fd, now_ms() + DEFAULT_JOIN_MS);
    close_fd(&fd);
}
