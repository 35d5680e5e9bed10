#include "launcher/task/local_tasks.h"

#include "core/bind/task.h"
#include "core/rpc/auth.h"
#include "core/spawn/session_env.h"
#include "core/util/clock.h"
#include "core/util/os/file.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

/* An abstract name leaves no file behind. It is derived from the secret, so that no other user can take it first. */
static socklen_t socket_address(const struct local_tasks *local_tasks, struct sockaddr_un *address)
{
    const char *ranks = getenv("SLURM_GTIDS"); /* two components of a heterogeneous step may share a node */
    struct secret secret = {0};

    secret_parse(getenv(SESSION_ENV_SECRET), &secret);
    secret = secret_derive(&secret, local_tasks->node, strlen(local_tasks->node));
    if (ranks && !session_has_flag(&process_environment, "mpirun"))
        secret = secret_derive(&secret, ranks, strlen(ranks));
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    const int length =
        snprintf(address->sun_path + 1, sizeof address->sun_path - 1, "comm-tune/%.32s", secret_format(&secret).text);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

static int local_socket(void)
{
    return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static bool is_own_user(int fd)
{
    struct ucred peer;
    socklen_t size = sizeof peer;

    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

static struct share own_share(void)
{
    struct share share = {0};

    find_step_cpus(&process_environment, &share.cpus);
    bitset_parse_list(getenv("SLURM_STEP_GPUS"), &share.gpus);
    return share;
}

bool gather_tasks(struct arena *arena, struct local_tasks *local_tasks, struct share *share)
{
    const int64_t deadline = now_ms() + session_deadlines(&process_environment).join;
    const size_t expected = local_tasks->task->local_size - 1;
    struct sockaddr_un address;
    struct share theirs;
    int listen_fd = expected ? local_socket() : -1;

    *share = own_share();
    share->tasks = local_tasks->task->local_size;
    const size_t own_gpus = bitset_count(&share->gpus);
    if (listen_fd >= 0 && (bind(listen_fd, (struct sockaddr *)&address, socket_address(local_tasks, &address)) != 0 ||
                           listen(listen_fd, SOMAXCONN) != 0))
        close_fd(&listen_fd);
    while (listen_fd >= 0 && local_tasks->peer_count < expected && now_ms() < deadline &&
           wait_for_fd(listen_fd, POLLIN, deadline)) {
        int fd = accept_connection(listen_fd);

        if (fd < 0 || !is_own_user(fd) || !receive_whole(fd, &theirs, sizeof theirs, deadline)) {
            close_fd(&fd);
            continue;
        }
        bitset_join(&share->cpus, &theirs.cpus);
        bitset_join(&share->gpus, &theirs.gpus);
        *ARENA_PUSH(arena, local_tasks->peers, local_tasks->peer_count) = fd;
    }
    close_fd(&listen_fd);
    /* Where all see the same GPUs, the variables say more about them than these numbers do. */
    if (bitset_count(&share->gpus) == own_gpus)
        share->gpus = (struct bitset){0};
    return local_tasks->peer_count == expected;
}

void send_plan(struct local_tasks *local_tasks, const struct node_plan *plan)
{
    const uint32_t timeout = session_deadlines(&process_environment).reply;

    for (size_t i = 0; i < local_tasks->peer_count; i++) {
        send_whole(local_tasks->peers[i], plan, sizeof *plan, now_ms() + timeout);
        close_fd(&local_tasks->peers[i]);
    }
}

void receive_plan(const struct local_tasks *local_tasks, struct node_plan *plan)
{
    enum { FIRST_PAUSE_US = 500, LONGEST_PAUSE_US = 20000 };
    const struct deadlines deadlines = session_deadlines(&process_environment);
    const int64_t connect_deadline = now_ms() + deadlines.join,
                  deadline = connect_deadline + deadlines_total(&deadlines);
    const struct share share = own_share();
    struct sockaddr_un address;
    const socklen_t size = socket_address(local_tasks, &address);
    int fd = local_socket();

    for (useconds_t pause = FIRST_PAUSE_US;
         connect(fd, (struct sockaddr *)&address, size) != 0 && now_ms() < connect_deadline;
         pause = SMALLER(2 * pause, LONGEST_PAUSE_US))
        usleep(pause);
    if (!is_own_user(fd) || !send_whole(fd, &share, sizeof share, deadline) ||
        !receive_whole(fd, plan, sizeof *plan, deadline))
        plan->outcome = OUTCOME_UNKNOWN;
    close_fd(&fd);
}
