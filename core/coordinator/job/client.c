/* A step's coordinator asks the job's for the results of all nodes, and starts it if there is none on this host. */
#include "core/coordinator/coordinator.h"

#include "core/coordinator/job/messages.h"
#include "core/spawn/spawn.h"
#include "core/util/clock.h"
#include "core/util/net/local_socket.h"
#include "core/util/os/file.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

/* It belongs to the worker's thread until that is done. */
struct question {
    struct loop_worker worker;
    struct arena arena;
    struct job_request request;
    const char *socket_name, *nodes;
    int64_t deadline;
    struct job_nodes answer;
};

/* Of several steps that start at once, only one can bind the name. The others wait in its queue. */
static bool start_job_coordinator(const struct question *question, struct error *error)
{
    int listen_fd = local_listen(question->socket_name);
    char self[PATH_MAX] = "comm-tune";
    struct child child;

    if (listen_fd < 0)
        return errno == EADDRINUSE || FAIL_CALL(error, "bind");
    const struct process process = {.arguments = (char *[]){realpath("/proc/self/exe", self), "job-coordinator", NULL},
                                    .fds = {[STDERR_FILENO] = FD_NULL, [JOB_LISTEN_FD] = listen_fd}};
    bool started = (process.arguments[0] || FAIL_CALL(error, "realpath")) && child_start(&child, process, error);

    close_fd(&listen_fd);
    if (started)
        send_request(&child, &question->request, sizeof question->request, &process_environment, question->deadline);
    return (started && child_finish(&child, question->deadline, error)) ||
           FAIL(error, "the job's coordinator %s", error->text);
}

static bool get_answer(struct question *question, struct error *error)
{
    enum { MAX_TRIES = 8, PAUSE_US = 10000 };
    bool answered = false;

    for (int tries = 0; !answered && tries < MAX_TRIES && now_ms() < question->deadline; tries++) {
        if (!start_job_coordinator(question, error))
            return false;
        int fd = local_connect(question->socket_name);
        const uid_t owner = fd < 0 ? geteuid() : peer_uid(fd);

        answered = fd >= 0 && owner == geteuid() && job_nodes_send(fd, question->nodes, question->deadline) &&
                   job_nodes_receive(&question->arena, fd, &question->answer, question->deadline);
        close_fd(&fd);
        if (owner != geteuid())
            return FAIL(error, "its socket is held by a process of uid %u", (unsigned)owner);
        if (!answered)
            usleep(PAUSE_US);
    }
    return answered || FAIL(error, "the job's coordinator did not answer");
}

static void ask(void *context)
{
    struct question *question = context;
    struct error error;

    if (!get_answer(question, &error))
        question->answer = (struct job_nodes){.failure = arena_copy(&question->arena, error.text)};
}

void coordinator_ask_job(struct coordinator *coordinator)
{
    static struct question question; /* the answer is in use until the process ends */
    struct arena *arena = &coordinator->arena;
    struct step *step = &coordinator->step;
    const uint32_t node_count = step->nodes[0].inventory.rendezvous.job_nodes;
    const char *cluster = getenv("SLURM_CLUSTER_NAME");

    if (node_count == 0)
        step->job.failure = "the job is heterogeneous, or SLURM_JOB_NODELIST is not set";
    if (node_count <= step->node_count)
        return;
    question = (struct question){
        .request = {REQUEST_HEADER(struct job_request), coordinator->request, step->job_id, node_count},
        .socket_name = arena_format(arena, "job/%u/%u/%u/%.40s", protocol_version, (unsigned)geteuid(), step->job_id,
                                    cluster ? cluster : ""),
        .nodes = job_nodes_to_text(arena, &(const struct job_nodes){step->nodes, step->node_count}),
        /* The step's agents wait for longer than this. */
        .deadline = coordinator->began_ms + coordinator->deadlines.join + coordinator->deadlines.reply};
    loop_worker_run(&question.worker, &coordinator->loop, ask, &question);
    while (!question.worker.done && coordinator->server.failed_count == 0 &&
           server_turn(&coordinator->server, question.deadline))
        continue;
    step->job = question.worker.done ? question.answer : (struct job_nodes){.failure = "they did not answer in time"};
    TRACE_PHASE("job", "%zu node(s)", step->job.count);
}
