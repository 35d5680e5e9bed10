/*
 * On each node of a step. Nothing waits before task_init, since Slurm cannot suspend or cancel a step until its tasks
 * exist. No callback returns a failure, since Slurm would drain the node or lose the status.
 */
#include "spank/plugin.h"

#include "core/spawn/session_env.h"
#include "core/task/exit_status.h"
#include "core/task/task.h"
#include "core/util/os/file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <unistd.h>

/* Each task inherits these. */
static bool takes_part, is_watched;
static char socket_name[33];
static struct task_setup setup = {.socket_name = socket_name, .host_root_fd = -1};

static char *const *job_entries(void *spank)
{
    char **entries = NULL;

    return spank_get_item(spank, S_JOB_ENV, &entries) == ESPANK_SUCCESS ? entries : NULL;
}

static bool job_change(void *spank, const char *name, const char *value)
{
    return (value ? spank_setenv(spank, name, value, 1) : spank_unsetenv(spank, name)) == ESPANK_SUCCESS;
}

static bool is_ordinary_step(spank_t spank)
{
    return spank_get_item(spank, S_JOB_STEPID, &setup.step_id) == ESPANK_SUCCESS && setup.step_id < FIRST_SPECIAL_STEP;
}

/* Once for the node, with a real uid of root. */
SPANK_CALLBACK(slurm_spank_user_init)
{
    const struct environment job = {job_entries, job_change, spank};
    uint64_t random[2] = {(uint64_t)getpid()};

    /* The launcher's session variables are for its own wrapper. With none but this flag, there is no wrapper. */
    if (session_has_flag(&job, "launcher") &&
        (session_has_flag(&job, "torch") || environment_get(&job, SESSION_ENV_ADDRESSES)))
        return 0;
    takes_part = session_has_flag(&job, "plugin") && is_ordinary_step(spank);
    if (!takes_part) {
        session_env_remove(&job);
        return 0;
    }
    if (getrandom(random, sizeof random, GRND_NONBLOCK) < 0)
        random[1] = setup.step_id;
    snprintf(socket_name, sizeof socket_name, "%016" PRIx64 "%016" PRIx64, random[0], random[1]);
    setup.helper = helper_path();
    is_watched = session_has_flag(&job, "watch");
    return 0;
}

/* In each task, as root. A plugin such as pyxis may move the task into a container before this one's task_init. */
SPANK_CALLBACK(slurm_spank_task_init_privileged)
{
    int local_rank = -1;

    if (takes_part && spank_get_item(spank, S_TASK_ID, &local_rank) == ESPANK_SUCCESS && local_rank == 0)
        setup.host_root_fd = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    return 0;
}

/* As exec would. proctrack/linuxproc sends no signal to a process that still has slurmstepd's name. */
static void accept_signals(void)
{
    struct sigaction action;

    for (int number = 1; number < NSIG; number++)
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler != SIG_IGN && action.sa_handler != SIG_DFL)
            signal(number, SIG_DFL);
    prctl(PR_SET_NAME, "comm-tune");
}

static struct task identify_task(spank_t spank, const struct environment *job)
{
    struct task task = {.rank = (uint32_t)environment_number(job, "SLURM_PROCID", UINT32_MAX, 0),
                        .local_rank = (uint32_t)environment_number(job, "SLURM_LOCALID", UINT32_MAX, 0)};

    spank_get_item(spank, S_JOB_LOCAL_TASK_COUNT, &task.local_size);
    spank_get_item(spank, S_JOB_TOTAL_TASK_COUNT, &task.world_size);
    /* That item counts only one component of a heterogeneous step. */
    if (environment_get(job, "SLURM_HET_SIZE"))
        task.world_size = (uint32_t)environment_number(job, "SLURM_STEP_NUM_TASKS", UINT32_MAX, task.world_size);
    return task;
}

/* In each task, wholly as the user. */
SPANK_CALLBACK(slurm_spank_task_init)
{
    const struct environment job = {job_entries, job_change, spank};
    char *no_program[] = {NULL}, **program = NULL;
    int count = 0;

    if (is_ordinary_step(spank))
        undo_log_restore(&job);
    set_fork_agent(&job, is_ordinary_step(spank));
    if (!takes_part)
        return 0;
    accept_signals();
    spank_get_item(spank, S_JOB_ID, &setup.job_id);
    spank_get_item(spank, S_JOB_ARGV, &count, &program);
    setup.program = count > 0 ? program : no_program;
    setup.job = &job;
    setup.task = identify_task(spank, &job);
    /* Returning -1 would add Slurm's error lines for every task. */
    if (!prepare_task(&setup))
        _exit(EXIT_STOPPED);
    close_fd(&setup.host_root_fd);
    return 0;
}

/* After each task, as root. An agent that fails to answer once is not waited for again. */
SPANK_CALLBACK(slurm_spank_task_exit)
{
    pid_t pid = 0;
    uid_t user = 0;
    int status = 0;

    if (is_watched && spank_get_item(spank, S_JOB_UID, &user) == ESPANK_SUCCESS &&
        spank_get_item(spank, S_TASK_PID, &pid) == ESPANK_SUCCESS &&
        spank_get_item(spank, S_TASK_EXIT_STATUS, &status) == ESPANK_SUCCESS)
        is_watched = exit_status_send(socket_name, user, (struct exit_status){(uint32_t)pid, (uint32_t)status});
    return 0;
}
