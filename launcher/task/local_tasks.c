#include "launcher/task/local_tasks.h"

#include "core/bind/task.h"
#include "core/inventory/program/program.h"
#include "core/rpc/auth.h"
#include "core/spawn/session_env.h"
#include "core/spawn/spawn.h"
#include "core/util/clock.h"
#include "core/util/os/file.h"
#include "core/util/string.h"
#include "launcher/commands.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/un.h>
#include <unistd.h>

struct peers {
    int *fds;
    size_t count;
};

static const struct environment *const job = &process_environment;

/* An abstract name leaves no file behind. It is derived from the secret, so that no other user can take it first. */
static socklen_t socket_address(struct sockaddr_un *address)
{
    const char *ranks = getenv("SLURM_GTIDS"); /* two components of a heterogeneous step may share a node */
    struct secret secret = {0};
    char node[256];

    own_node_name(node, sizeof node);
    secret_parse(getenv(SESSION_ENV_SECRET), &secret);
    secret = secret_derive(&secret, node, strlen(node));
    if (ranks && !session_has_flag(job, "mpirun"))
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

    find_step_cpus(job, &share.cpus);
    bitset_parse_list(getenv("SLURM_STEP_GPUS"), &share.gpus);
    return share;
}

/* Waits for the other tasks, and adds up their CPUs and GPUs. */
static bool gather_tasks(struct arena *arena, struct peers *peers, uint32_t expected, struct share *share)
{
    const int64_t deadline = now_ms() + session_deadlines(job).join;
    struct sockaddr_un address;
    struct share theirs;
    int listen_fd = expected ? local_socket() : -1;

    *share = own_share();
    share->tasks = expected + 1;
    const size_t own_gpus = bitset_count(&share->gpus);
    if (listen_fd >= 0 && (bind(listen_fd, (struct sockaddr *)&address, socket_address(&address)) != 0 ||
                           listen(listen_fd, SOMAXCONN) != 0))
        close_fd(&listen_fd);
    while (listen_fd >= 0 && peers->count < expected && now_ms() < deadline &&
           wait_for_fd(listen_fd, POLLIN, deadline)) {
        int fd = accept_connection(listen_fd);

        if (fd < 0 || !is_own_user(fd) || !receive_whole(fd, &theirs, sizeof theirs, deadline)) {
            close_fd(&fd);
            continue;
        }
        bitset_join(&share->cpus, &theirs.cpus);
        bitset_join(&share->gpus, &theirs.gpus);
        *ARENA_PUSH(arena, peers->fds, peers->count) = fd;
    }
    close_fd(&listen_fd);
    /* Where all see the same GPUs, the variables say more about them than these numbers do. */
    if (bitset_count(&share->gpus) == own_gpus)
        share->gpus = (struct bitset){0};
    return peers->count == expected;
}

static void receive_plan(struct node_plan *plan)
{
    enum { FIRST_PAUSE_US = 500, LONGEST_PAUSE_US = 20000 };
    const struct deadlines deadlines = session_deadlines(job);
    const int64_t connect_deadline = now_ms() + deadlines.join,
                  deadline = connect_deadline + deadlines_total(&deadlines);
    const struct share share = own_share();
    struct sockaddr_un address;
    const socklen_t size = socket_address(&address);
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

static void run_first_task(struct arena *arena, const struct task *task, char *const *program, struct node_plan *plan)
{
    const bool under_mpirun = session_has_flag(job, "mpirun");
    struct agent_request request = {
        .header = REQUEST_HEADER(struct agent_request),
        .job_id = env_number("SLURM_JOB_ID", 0),
        .step_id = under_mpirun ? 0 : env_number("SLURM_STEP_ID", 0),
        .port_offset = under_mpirun ? (uint32_t)getppid() : 0,
        .first_rank = task->rank,
        .world_size = task->world_size,
        .is_check = session_has_flag(job, "check"),
    };
    struct peers peers = {0};
    struct rlimit files;

    own_node_name(request.node, sizeof request.node);
    describe_program(program, &request);
    request.program_is_missing = !find_program(arena, job, program[0]);
    getrlimit(RLIMIT_NOFILE, &files);
    raise_open_file_limit();
    if (gather_tasks(arena, &peers, task->local_size - 1, &request.share))
        run_agent(own_path(arena), &request, job, plan);
    else
        string_append(plan->failure, sizeof plan->failure, "not every task on %s was started through comm-tune",
                      request.node);
    for (size_t i = 0; i < peers.count; i++) {
        send_whole(peers.fds[i], plan, sizeof *plan, now_ms() + session_deadlines(job).reply);
        close(peers.fds[i]);
    }
    setrlimit(RLIMIT_NOFILE, &files);
}

void obtain_plan(struct arena *arena, const struct task *task, char *const *program, struct node_plan *plan)
{
    if (task->world_size == 0)
        string_copy(plan->failure, sizeof plan->failure, "this mpirun is not Open MPI's");
    else if (task->local_rank == 0)
        run_first_task(arena, task, program, plan);
    else
        receive_plan(plan);
}
