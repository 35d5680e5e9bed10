/*
 * The job's coordinator, for scope=job. It runs a step of idle agents on all of the job's nodes, probes them once, and
 * keeps the results in memory. Slurm ends that step with the job, and then this process ends too.
 */
#include "core/coordinator/coordinator.h"

#include "core/bind/undo_log.h"
#include "core/coordinator/job/messages.h"
#include "core/runtime/command.h"
#include "core/util/clock.h"
#include "core/util/net/local_socket.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct job_coordinator {
    struct coordinator session;
    struct job_request request;
    struct watch listener;
    bool is_asked;
    struct text srun_output;
    const char *reply; /* the same for every step */
    bool has_failed;   /* then the reply says why */
};

/* Whatever describes the first step would apply to the agents' step too. */
static void clear_step_variables(struct arena *arena)
{
    static const char *const prefixes[] = {"SLURM_", "_SLURM_", "SRUN_", CONTAINER_VARIABLE_PREFIXES};
    struct strings names = {0};

    undo_log_restore(&process_environment);
    for (char **entry = environ; *entry; entry++)
        if (starts_with_any(*entry, prefixes, COUNT_OF(prefixes)))
            strings_add(arena, &names, arena_format(arena, "%.*s", (int)strcspn(*entry, "="), *entry));
    for (size_t i = 0; i < names.count; i++)
        if (!list_has("SLURM_CONF SLURM_CONF_SERVER SLURM_JWT SLURM_WORKING_CLUSTER", " ", names.items[i]))
            unsetenv(names.items[i]);
}

static bool build_request(struct job_coordinator *job, struct error *error)
{
    const struct coordinator_request *first = &job->request.first_step;
    const struct options *options = &first->job_config.options;
    struct coordinator_request *request = &job->session.request;

    *request = (struct coordinator_request){
        .job_config.options = {MODE_REPAIR, .hccl = options->hccl, .ignored[FINDING_NOT_CHECKED] = true,
                               .timeout_ms = options->timeout_ms, .preferred = options->preferred,
                               .forbidden = options->forbidden, .ports = options->ports, .join_ms = options->join_ms},
        .job_config.profile = first->job_config.profile,
        .ports = first->ports,
        .node_count = job->request.node_count,
        .starter = STARTER_SRUN,
        .is_check = true};
    string_copy(request->starter_path, PATH_MAX, first->starter == STARTER_MPIRUN ? "srun" : first->starter_path);
    return realpath("/proc/self/exe", request->wrapper_path) || FAIL_CALL(error, "realpath");
}

/* The agents' step stays for the whole job, so it must take nothing that a later step needs. */
static bool step_is_harmless(struct coordinator *session, struct error *error)
{
    const struct command version = COMMAND_QUERY(&session->arena, session->request.starter_path, "--version");
    const char *number = strpbrk(version.output, "0123456789");

    if (version.status != 0 || !number)
        return FAIL(error, "%.200s --version ended with status %d", session->request.starter_path, version.status);
    if (strverscmp(number, "22.05") < 0)
        return FAIL(error, "it needs Slurm 22.05 or later, where an overlapping step takes no resources");
    return !srun_ports_are_scarce(&session->request) || FAIL(error, "too few ports in SrunPortRange are free");
}

static void read_srun_output(void *context)
{
    struct job_coordinator *job = context;
    char text[512];
    const ssize_t length = read(job->session.parent.fd, text, sizeof text);

    if (length <= 0)
        coordinator_cancel(&job->session);
    else if (job->srun_output.length < sizeof text)
        text_add(&job->srun_output, "%.*s", (int)length, text);
}

static bool start_agents(struct job_coordinator *job, struct error *error)
{
    struct coordinator *session = &job->session;
    struct arena *arena = &session->arena;
    struct arguments srun = {0};
    int output[2];

    ARGUMENTS_ADD(arena, &srun, session->request.starter_path, "--quiet", "--job-name=comm-tune", "--overlap",
                  arena_format(arena, "--jobid=%u", job->request.job_id),
                  arena_format(arena, "--nodes=%u", job->request.node_count),
                  arena_format(arena, "--ntasks=%u", job->request.node_count), "--ntasks-per-node=1", "--mpi=none",
                  "--input=none", "--kill-on-bad-exit", "--export=ALL", session->request.wrapper_path, "task",
                  "/bin/true");
    for (char *entry = session->session_env.string; *entry; entry += strlen(entry) + 1)
        putenv(entry);
    if (pipe2(output, O_CLOEXEC) != 0)
        return FAIL_CALL(error, "pipe2");
    const struct process process = {.arguments = srun.items, .fds = {FD_NULL, output[1], output[1]}, .fd_count = 3};
    const bool started = process_start(&process, error) != 0;

    close(output[1]);
    return started && (watch_start(&session->parent, &session->loop, output[0], EPOLLIN, read_srun_output, job) ||
                       FAIL_CALL(error, "epoll_ctl"));
}

static bool probe_all(struct job_coordinator *job, struct error *error)
{
    struct coordinator *session = &job->session;
    struct strings ignored = {0};

    if (coordinator_gather(session) && coordinator_probe(session))
        return true;
    if (session->cancelled)
        return FAIL(error, "its srun ended: %.*s", (int)strcspn(job->srun_output.string, "\n"),
                    job->srun_output.string);
    return FAIL(error, "%s",
                session->lacks_installation ? finding_summary(session->plan.findings[0]).text
                                            : describe_launch_failure(session, &ignored));
}

static void start(struct job_coordinator *job)
{
    struct coordinator *session = &job->session;
    struct job_nodes stored = {0};
    struct error error;

    job->srun_output = text_new(&session->arena);
    clear_step_variables(&session->arena);
    job->has_failed = !build_request(job, &error) || !step_is_harmless(session, &error) ||
                      !coordinator_open(session, &error) || !start_agents(job, &error) || !probe_all(job, &error);
    job->reply = job_nodes_to_text(
        &session->arena, job->has_failed ? &(const struct job_nodes){.failure = error.text}
                                         : &(const struct job_nodes){session->step.nodes, session->step.node_count,
                                                                     session->step.probed_ms});
    /* Later probes replace the results that the step points to, so it gets a copy. */
    job_nodes_from_text(&session->arena, job->reply, strlen(job->reply), &stored);
    for (size_t i = 0; i < stored.count; i++)
        session->step.nodes[i].probe_results = stored.nodes[i].probe_results;
}

static const char *probed_addresses(struct arena *arena, const struct step *step, const struct targets *targets,
                                    size_t node)
{
    struct peer_info info = targets_peer_info(arena, step, targets, node);

    info.hostname = info.name;
    info.probe_port = info.master_port = 0;
    return json_compact(arena, record_to_row(peer_info_fields, &info));
}

/* Whether a step's nodes have the addresses and ports that were probed. It marks them and their neighbours. */
static bool are_unchanged(struct arena *arena, const struct coordinator *session, const struct job_nodes *asking,
                          bool *probers)
{
    const size_t count = session->step.node_count;
    size_t *indexes = ARENA_NEW(arena, size_t, asking->count);
    struct step now = session->step;

    now.nodes = memcpy(ARENA_NEW(arena, struct node, count), now.nodes, count * sizeof *now.nodes);
    for (size_t i = 0; i < asking->count; i++) {
        const size_t node = indexes[i] = find_node(now.nodes, count, asking->nodes[i].inventory.name);

        if (node == NONE)
            return false;
        now.nodes[node].inventory = asking->nodes[i].inventory;
        probers[node] = probers[(node + 1) % count] = probers[(node + count - 1) % count] = true;
    }

    const struct targets targets = find_targets(arena, &now);
    for (size_t i = 0; i < asking->count; i++)
        if (!streq(probed_addresses(arena, &now, &targets, indexes[i]),
                   probed_addresses(arena, &session->step, &session->targets, indexes[i])))
            return false;
    return true;
}

/* Answers all the steps that wait, after one check for them all. False where the results no longer hold. */
static bool answer_steps(struct job_coordinator *job, bool is_fresh)
{
    enum { MAX_STEPS = 256, TIMEOUT_MS = 3000 };
    static const struct job_nodes differ = {.failure =
                                                "this step sees other interfaces or RDMA settings than they did"};
    struct coordinator *session = &job->session;
    struct arena scratch = {0};
    bool *probers = ARENA_NEW(&scratch, bool, session->step.node_count);
    struct {
        int fd;
        const char *reply;
    } steps[MAX_STEPS];
    size_t count = 0;
    bool holds = true;

    for (int fd = -1; count < MAX_STEPS && (fd = accept_connection(JOB_LISTEN_FD)) >= 0;) {
        struct job_nodes asking;

        if (!peer_is_own_user(fd) || !job_nodes_receive(&scratch, fd, &asking, now_ms() + TIMEOUT_MS)) {
            close(fd);
            continue;
        }
        const bool matches = job->has_failed || are_unchanged(&scratch, session, &asking, probers);

        holds &= matches || is_fresh;
        steps[count].fd = fd;
        steps[count++].reply = matches ? job->reply : job_nodes_to_text(&scratch, &differ);
    }
    holds =
        holds && (is_fresh || count == 0 || session->targets.one_host || coordinator_confirm_results(session, probers));
    for (size_t i = 0; holds && i < count; i++) {
        job_nodes_send(steps[i].fd, steps[i].reply, now_ms() + TIMEOUT_MS);
        close(steps[i].fd);
    }
    arena_free(&scratch);
    return holds;
}

static void step_asks(void *context)
{
    ((struct job_coordinator *)context)->is_asked = true;
}

static bool wait_for_step(struct job_coordinator *job)
{
    struct coordinator *session = &job->session;
    struct server *server = &session->server;

    server_broadcast(server, "idle", NULL);
    job->is_asked = false;
    watch_start(&job->listener, &session->loop, JOB_LISTEN_FD, EPOLLIN, step_asks, job);
    while (!job->is_asked && server->failed_count == 0 && server_turn(server, INT64_MAX))
        continue;
    watch_release(&job->listener);
    return job->is_asked;
}

int job_coordinator_main(void)
{
    enum { MAX_CHECKS = 1000 }; /* each takes some memory in the agents, until they are replaced */
    static struct job_coordinator job = {.session.loop.epoll = -1};
    struct coordinator *session = &job.session;
    struct environment unused;
    struct error error;

    if (!request_read(&session->arena, &job.request, sizeof job.request, &unused, &error))
        return EXIT_FAILURE;
    /* It outlives the step that started it, and a signal for that step's srun is not meant for it. */
    if (fork() > 0)
        _exit(0);
    setsid();
    close(CHILD_PARENT_FD);
    fcntl(JOB_LISTEN_FD, F_SETFD, FD_CLOEXEC);
    clock_skip_suspensions();
    signal(SIGPIPE, SIG_IGN);
    raise_open_file_limit();
    start(&job);
    for (int checks = 0; answer_steps(&job, checks == 0) && !job.has_failed && checks < MAX_CHECKS; checks++)
        if (!wait_for_step(&job))
            break;
    /* Its exit closes the connections of the steps that have no answer, and one of them starts a new coordinator. */
    coordinator_release_agents(session);
    _exit(0);
}
