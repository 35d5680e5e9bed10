/*
 * In the srun that a plain mpirun calls to start its daemons. SPANK never sees the ranks. Hydra's inherit the plan's
 * variables from their proxies, and Open MPI's go through the fork agent.
 */
#include "spank/plugin.h"

#include "core/report/finding/print.h"
#include "core/spawn/fork_agent.h"
#include "core/spawn/session_env.h"
#include "core/spawn/spawn.h"
#include "core/util/clock.h"
#include "core/util/hostlist.h"
#include "core/util/os/file.h"
#include "core/util/string.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static pid_t mpirun;
static bool is_refused;

enum daemon_kind find_daemon_kind(spank_t spank)
{
    char **argv = NULL;
    int argc = 0;

    if (spank_get_item(spank, S_JOB_ARGV, &argc, &argv) != ESPANK_SUCCESS || argc < 1)
        return DAEMON_NONE;
    if (starts_with(path_name(argv[0]), "hydra_"))
        return DAEMON_HYDRA;
    if (list_has("orted prted", " ", path_name(argv[0])))
        return DAEMON_OPEN_MPI;
    /* With --launch-agent, another program comes first. */
    for (int i = 1; i < argc; i++)
        if (streq(argv[i], "ess_base_vpid"))
            return DAEMON_WRAPPED;
    return DAEMON_NONE;
}

/* The end of a process's command line. */
struct command_end {
    char bytes[64];
};

static struct command_end read_command_end(pid_t pid)
{
    enum { MAX_COMMAND_LINE = 16 * 1024 * 1024 };
    struct command_end end = {{0}};
    struct error ignored;
    char path[64];
    size_t size = 0;

    snprintf(path, sizeof path, "/proc/%ld/cmdline", (long)pid);
    char *line = read_file(path, MAX_COMMAND_LINE, &size, &ignored);

    if (line && size >= sizeof end.bytes)
        memcpy(end.bytes, line + size - sizeof end.bytes, sizeof end.bytes);
    free(line);
    return end;
}

/* A site's srun may be a script, which then stands between the two with the same arguments. */
static pid_t find_mpirun(void)
{
    const struct command_end own = read_command_end(getpid());
    pid_t pid = getppid();
    char status[1024];

    while (pid > 1 && memcmp(own.bytes, read_command_end(pid).bytes, sizeof own.bytes) == 0 &&
           read_value(status, sizeof status, "/proc/%ld/stat", (long)pid) && strrchr(status, ')'))
        pid = (pid_t)strtol(strrchr(status, ')') + strlen(") S"), NULL, 10);
    return pid;
}

/* The same open file where the kernel allows that, so that the two share a position in it. */
static int open_mpirun_stderr(void)
{
    char path[64];
    int fd = -1;

#ifdef SYS_pidfd_getfd
    int process = (int)syscall(SYS_pidfd_open, mpirun, 0);

    fd = (int)syscall(SYS_pidfd_getfd, process, STDERR_FILENO, 0);
    close_fd(&process);
#endif
    snprintf(path, sizeof path, "/proc/%ld/fd/%d", (long)mpirun, STDERR_FILENO);
    return fd >= 0 ? fd : open(path, O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

static void note_once(const struct options *options, spank_t spank, enum fact_kind fact)
{
    struct finding note = {FINDING_MPIRUN_DAEMONS, SEVERITY_NOTE, .summary.kind = fact};
    uint32_t job_id = 0, step_id = 0;

    spank_get_item(spank, S_JOB_ID, &job_id);
    spank_get_item(spank, S_JOB_STEPID, &step_id);
    if (step_id != 0 || options->ignored[FINDING_MPIRUN_DAEMONS])
        return;
    if (!options->unlogged)
        log_finding(LOG_LAUNCH, job_id, 0, OUTCOME_UNCHANGED, &note);
    if (!options->site_enabled || options->verbosity == VERBOSITY_ALL)
        print_finding(STDERR_FILENO, &note, OUTCOME_UNCHANGED);
}

static bool clear_if_same(void *own, const char *name)
{
    if (streq(own, name))
        *(char *)own = '\0';
    return true;
}

static bool runs_in_allocation(void)
{
    const char *nodes = getenv("SLURM_JOB_NODELIST");
    char own[256];

    own_node_name(own, sizeof own);
    if (!getenv("SLURMD_NODENAME"))
        own[strcspn(own, ".")] = '\0';
    return !nodes || !hostlist_each(nodes, clear_if_same, own) || !*own;
}

/* Only the comm-tune program can read mpirun's arguments. It answers with session variables. */
static void describe_mpirun(const struct options *options)
{
    const int64_t deadline = now_ms() + 2 * (int64_t)deadlines_from(options->timeout_ms, 0).reply;
    char pid[24];
    struct error ignored;
    struct child child;

    snprintf(pid, sizeof pid, "%ld", (long)mpirun);
    if (!child_start(&child,
                     (struct process){.arguments = (char *[]){(char *)helper_path(), "describe", pid, NULL},
                                      .fds = {[STDERR_FILENO] = FD_NULL, [CHILD_TASK_ROOT_FD] = FD_NULL}},
                     &ignored))
        return;
    receive_session_env(child.link, deadline);
    child_finish(&child, deadline, &ignored);
}

/* Hydra waits for ever for proxies that have exited, and has no way to be told. */
static void end_hydra(int status, void *unused)
{
    (void)unused;
    if ((status == EXIT_STOPPED || is_refused) && mpirun > 1 && find_mpirun() == mpirun)
        kill(mpirun, SIGKILL);
}

static int start_for_hydra(spank_t spank, struct coordinator_request *request)
{
    struct options *options = &request->job_config.options;

    if (options->torch)
        note_once(options, spank, FACT_NO_RANK_VARIABLES);
    options->torch = false;
    request->binding_options.starts_daemons = true;
    describe_mpirun(options);
    on_exit(end_hydra, NULL);
    is_refused = start_coordinator(spank) != 0;
    return is_refused ? -1 : 0;
}

static int start_for_open_mpi(spank_t spank, struct coordinator_request *request)
{
    const struct options *options = &request->job_config.options;
    int listen_fd = listen_for_ranks(mpirun);
    struct error error;

    if (listen_fd < 0) {
        error_set_call(&error, "listening on a Unix socket");
        return report_unchecked(fallback_from_options(options), error.text, &process_environment) ? 0 : -1;
    }
    request->starter = STARTER_MPIRUN;
    if (options->mode != MODE_OBSERVE)
        describe_mpirun(options);

    const char *daemon_setting = getenv(SESSION_ENV_DAEMON_SETTING);
    const int result = start_coordinator(spank);

    if (daemon_setting)
        putenv((char *)daemon_setting);
    /* Even without a coordinator, the ranks can set the variables of `torch`. */
    if (session_has_flag(&process_environment, "plugin"))
        setenv(SESSION_ENV_FLAGS, "launcher,mpirun,torch", 1);
    setenv(SESSION_ENV_FORK_AGENT, "1", 1);
    if (!serve_session_env(listen_fd)) {
        session_env_remove(&process_environment);
        close_fd(&listen_fd);
    }
    return result;
}

/* A daemon that outlives one job, such as PRRTE's own, would give the session to all that follow. */
static bool runs_one_job(void)
{
    char name[32] = "";

    read_value(name, sizeof name, "/proc/%ld/comm", (long)mpirun);
    return !list_has("prte orte-dvm prted orted", " ", name);
}

int start_for_daemons(spank_t spank, struct coordinator_request *request, enum daemon_kind kind, bool has_agent)
{
    const struct options *options = &request->job_config.options;
    int result = 0;

    mpirun = find_mpirun();
    /* Open MPI sends its srun's output to /dev/null. */
    int own_stderr = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0), their_stderr = open_mpirun_stderr();
    const bool can_wrap = kind == DAEMON_OPEN_MPI && (has_agent || !runs_in_allocation()) && runs_one_job();

    if (own_stderr >= 0 && their_stderr >= 0)
        dup2(their_stderr, STDERR_FILENO);
    request->binding_options = (struct binding_options){.binds_cpus = true, .by_mpirun = true};
    if ((options->site_enabled && !options->covers_mpirun) || (kind != DAEMON_HYDRA && !can_wrap))
        note_once(options, spank, FACT_MPIRUN_DAEMONS);
    else
        result = kind == DAEMON_HYDRA ? start_for_hydra(spank, request) : start_for_open_mpi(spank, request);
    if (own_stderr >= 0)
        dup2(own_stderr, STDERR_FILENO);
    close_fd(&own_stderr);
    close_fd(&their_stderr);
    return result;
}
