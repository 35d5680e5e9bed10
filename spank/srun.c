/* In srun: starts the step's coordinator, whose ticket then travels to the nodes in the environment. */
#include "spank/plugin.h"

#include "core/bind/undo_log.h"
#include "core/spawn/session_env.h"
#include "core/spawn/spawn.h"
#include "core/util/clock.h"
#include "core/util/message.h"
#include "core/util/os/file.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

static bool under_launcher; /* which does the work itself */
static bool started;
static struct coordinator_request request = {.header = REQUEST_HEADER(struct coordinator_request)};
static struct child coordinator;
static pthread_t reaper;
static int link_copy = -1;

void srun_init(void)
{
    read_command_line();
    /* Here, since on the nodes a value of Slurm's could pass for the outer step's. */
    undo_log_restore(&process_environment);
    under_launcher = session_has_flag(&process_environment, "launcher");
    if (!under_launcher)
        session_env_remove(&process_environment);
}

/* A thread, so that no zombie stays for as long as the job runs. */
static void *reap_coordinator(void *unused)
{
    enum { EXIT_WAIT_MS = 1000 };
    struct error ignored;

    while (!wait_for_fd(coordinator.link, POLLIN, INT64_MAX))
        continue;
    child_finish(&coordinator, now_ms() + EXIT_WAIT_MS, &ignored);
    return unused;
}

static void start_reaper(void)
{
    sigset_t all, before;

    link_copy = fcntl(coordinator.link, F_DUPFD_CLOEXEC, 0);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (link_copy >= 0 && pthread_create(&reaper, NULL, reap_coordinator, NULL) != 0)
        close_fd(&link_copy);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void srun_exit(void)
{
    if (link_copy < 0)
        return;
    shutdown(link_copy, SHUT_RDWR);
    pthread_join(reaper, NULL);
    close_fd(&link_copy);
}

/* slurmstepd has not entered the tasks' folder yet when it starts the agent. */
static void name_folder(spank_t spank)
{
    char folder[PATH_MAX];

    if (tasks_folder(spank, folder, sizeof folder))
        setenv(SESSION_ENV_FOLDER, folder, 1);
}

static int start_coordinator(spank_t spank)
{
    struct error error;

    started = true;
    request.ports = srun_ports();
    request.unkillable_ms = unkillable_timeout_ms();
    request.binding_options = read_binding_options(spank);
    if (!spawn_coordinator(helper_path(), &request, &coordinator, &error))
        return report_unchecked(fallback_from_options(&request.job_config.options), error.text, &process_environment)
                   ? 0
                   : -1;
    start_reaper();
    name_folder(spank);
    return 0;
}

int srun_post_opt(spank_t spank)
{
    if (under_launcher || started)
        return 0;
    if (!option_resolve(read_partition(spank), &request.job_config))
        return -1;
    /* What local_user_init puts into the environment reaches only the first part of a heterogeneous step. */
    const bool wanted = request.job_config.options.mode != MODE_OFF && !site_policy.broken;
    return wanted && may_be_heterogeneous() ? start_coordinator(spank) : 0;
}

/* Only now is the partition known for sure. */
int srun_user_init(spank_t spank)
{
    const struct options *options = &request.job_config.options;
    uint32_t job_id = 0, step_id = 0;

    spank_get_item(spank, S_JOB_ID, &job_id);
    spank_get_item(spank, S_JOB_STEPID, &step_id);
    if (under_launcher || started || step_id >= FIRST_SPECIAL_STEP ||
        !option_resolve(read_partition(spank), &request.job_config))
        return 0;
    if (site_policy.broken)
        policy_report_broken(&site_policy, options, job_id, step_id);
    if (options->torch && policy_for_partition(&site_policy, NULL).disabled)
        say("warning",
            "the site has switched the plugin off, so `torch` sets no rank variables; 'comm-tune srun' still does [%s]",
            finding_name(FINDING_NOT_CHECKED));
    if (site_policy.broken || options->mode == MODE_OFF)
        return 0;
    if (!starts_mpirun_daemons(spank))
        return start_coordinator(spank);
    if (step_id == 0 && !options->ignored[FINDING_MPIRUN_DAEMONS])
        note_mpirun_daemons(options, job_id);
    return 0;
}
