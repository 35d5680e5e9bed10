#include "core/task/local_tasks.h"

#include "core/bind/task.h"
#include "core/spawn/session_env.h"
#include "core/spawn/spawn.h"
#include "core/util/clock.h"
#include "core/util/net/local_socket.h"
#include "core/util/os/file.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

struct task_description {
    struct local_task task;
    struct bitset cpus, gpus;
    bool is_bound;
};

static void describe_self(const struct task_setup *setup, struct task_description *own)
{
    memset(own, 0, sizeof *own);
    own->task = (struct local_task){getpid(), setup->task.rank};
    own->is_bound = !find_step_cpus(setup->job, setup->task.local_rank, &own->cpus);
    bitset_parse_list(environment_get(setup->job, "SLURM_STEP_GPUS"), &own->gpus);
}

void local_tasks_listen(struct local_tasks *others, const struct task_setup *setup)
{
    others->count = 0;
    others->any_is_bound = false;
    others->listen_fd = setup->task.local_size > 1 ? local_listen(setup->socket_name) : -1;
    others->listen_errno = errno;
}

static void add_task(struct local_tasks *others, const struct task_description *task, struct agent_request *request)
{
    request->tasks[others->count] = task->task;
    bitset_or(&request->share.cpus, &task->cpus);
    bitset_or(&request->share.gpus, &task->gpus);
    others->any_is_bound |= task->is_bound;
}

bool local_tasks_gather(struct local_tasks *others, const struct task_setup *setup, struct agent_request *request,
                        struct error *error)
{
    const int64_t deadline = now_ms() + session_deadlines(setup->job).join;
    const size_t expected = setup->task.local_size - 1;
    struct task_description task;

    if (expected >= MAX_TASKS_PER_NODE)
        return FAIL(error, "%s has more than the limit of %d tasks", request->node, MAX_TASKS_PER_NODE);
    if (expected > 0 && others->listen_fd < 0)
        return FAIL(error, "the first task on %s cannot open a Unix socket: %s", request->node,
                    strerror(others->listen_errno));
    describe_self(setup, &task);
    add_task(others, &task, request);

    const size_t own_gpus = bitset_count(&task.gpus);
    while (others->count < expected && now_ms() < deadline && wait_for_fd(others->listen_fd, POLLIN, deadline)) {
        int fd = accept_connection(others->listen_fd);

        if (fd < 0 && (errno == EMFILE || errno == ENFILE))
            return FAIL(error, "the first task on %s cannot reach the others: accept failed: %s", request->node,
                        strerror(errno));
        if (fd < 0 || !peer_is_own_user(fd) || !receive_whole(fd, &task, sizeof task, deadline)) {
            close_fd(&fd);
            continue;
        }
        others->fds[others->count++] = fd;
        add_task(others, &task, request);
    }
    /* Where all see the same GPUs, the variables say more about them than these numbers do. */
    if (bitset_count(&request->share.gpus) == own_gpus)
        request->share.gpus = (struct bitset){0};
    return others->count == expected || FAIL(error, "only %zu of the %u tasks on %s were started through comm-tune",
                                             others->count + 1, setup->task.local_size, request->node);
}

void local_tasks_release(struct local_tasks *others, const struct task_setup *setup, struct node_plan *plan)
{
    const int64_t deadline = now_ms() + session_deadlines(setup->job).reply;

    /* Moving only some of the tasks could put two on the same CPUs. */
    plan->binding_plan.binds &= !others->any_is_bound;
    for (size_t i = 0; i < others->count; i++) {
        send_plan(others->fds[i], plan, deadline);
        close(others->fds[i]);
    }
    close_fd(&others->listen_fd);
}

void local_tasks_receive(const struct task_setup *setup, struct node_plan *plan)
{
    enum { FIRST_PAUSE_US = 250, LONGEST_PAUSE_US = 20000 };
    const struct deadlines deadlines = session_deadlines(setup->job);
    const int64_t connect_deadline = now_ms() + deadlines.join,
                  deadline = connect_deadline + deadlines_total(&deadlines);
    struct task_description own;
    int fd = -1;

    if (setup->task.local_size > MAX_TASKS_PER_NODE)
        return;
    describe_self(setup, &own);
    for (useconds_t pause = FIRST_PAUSE_US; (fd = local_connect(setup->socket_name)) < 0 && now_ms() < connect_deadline;
         pause = SMALLER(2 * pause, LONGEST_PAUSE_US))
        usleep(pause);
    if (peer_is_own_user(fd) && send_whole(fd, &own, sizeof own, deadline))
        receive_plan(fd, plan, deadline);
    close_fd(&fd);
}
