/* On each node of a step. No callback here returns a failure, since Slurm would drain the node or lose the status. */
#include "spank/plugin.h"

#include "core/bind/apply.h"
#include "core/bind/undo_log.h"
#include "core/report/finding/print.h"
#include "core/spawn/session_env.h"
#include "core/spawn/spawn.h"
#include "core/util/string.h"

#include <link.h>
#include <stdlib.h>
#include <unistd.h>

/* user_init fills these in, and each task inherits them. */
static struct node_plan plan; /* its pages are never touched in a step that does not take part */
static struct agent_request request = {.header = REQUEST_HEADER(struct agent_request)};
static struct fallback fallback;
static bool takes_part;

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
    return spank_get_item(spank, S_JOB_STEPID, &request.step_id) == ESPANK_SUCCESS &&
           request.step_id < FIRST_SPECIAL_STEP;
}

static int confines_tasks(struct dl_phdr_info *library, size_t size, void *unused)
{
    (void)size, (void)unused;
    return streq(path_name(library->dlpi_name), "task_affinity.so") ||
           streq(path_name(library->dlpi_name), "task_cgroup.so");
}

/* Without a task plugin, the cores that Slurm allocated are only bookkeeping. */
static void describe_share(spank_t spank, struct share *share)
{
    char *cores = NULL;

    spank_get_item(spank, S_JOB_LOCAL_TASK_COUNT, &share->tasks);
    if (dl_iterate_phdr(confines_tasks, NULL) && spank_get_item(spank, S_STEP_ALLOC_CORES, &cores) == ESPANK_SUCCESS)
        bitset_parse_list(cores, &share->cores);
}

static void describe_node(spank_t spank, const struct environment *job)
{
    char **argv = NULL;
    int argc = 0;

    if (spank_get_item(spank, S_JOB_ARGV, &argc, &argv) == ESPANK_SUCCESS && argc > 0)
        describe_program(argv, &request);
    own_node_name(request.node, sizeof request.node); /* the job's SLURMD_NODENAME is not set yet, or is stale */
    spank_get_item(spank, S_JOB_ID, &request.job_id);
    request.unkillable_ms = unkillable_timeout_ms();
    describe_share(spank, &request.share);
    spank_get_item(spank, S_JOB_TOTAL_TASK_COUNT, &request.world_size);
    spank_get_item(spank, S_JOB_LOCAL_TO_GLOBAL_ID, 0, &request.first_rank);
    /* These two count within one part of a heterogeneous step. */
    request.is_part = environment_get(job, "SLURM_HET_SIZE") != NULL;
    if (request.is_part)
        request.world_size = (uint32_t)environment_number(job, "SLURM_STEP_NUM_TASKS", UINT32_MAX, request.world_size);
}

/* The real uid is still root here. The agent's answer is only stored: each task reads it, as the user. */
SPANK_CALLBACK(slurm_spank_user_init)
{
    const struct environment job = {job_entries, job_change, spank};
    uid_t user = 0;

    /* The launcher's session variables are for its own wrapper. */
    if (session_env_is_set(&job) && session_has_flag(&job, "launcher"))
        return 0;
    takes_part = session_env_is_set(&job) && is_ordinary_step(spank) &&
                 spank_get_item(spank, S_JOB_UID, &user) == ESPANK_SUCCESS && user == geteuid();
    if (takes_part) {
        fallback = fallback_from_session_env(&job);
        describe_node(spank, &job);
        run_agent(helper_path(), &request, &job, &plan);
    }
    session_env_remove(&job);
    return 0;
}

SPANK_CALLBACK(slurm_spank_task_init)
{
    const struct environment job = {job_entries, job_change, spank};
    struct task task = {.world_size = request.world_size, .local_size = request.share.tasks};

    if (is_ordinary_step(spank))
        undo_log_restore(&job);
    if (!takes_part)
        return 0;
    task.rank = (uint32_t)environment_number(&job, "SLURM_PROCID", UINT32_MAX, 0);
    task.local_rank = (uint32_t)environment_number(&job, "SLURM_LOCALID", UINT32_MAX, 0);
    if (plan.outcome == OUTCOME_UNKNOWN && task.rank == 0)
        report_unchecked(fallback, plan.failure, &job);
    /* This is the task's own process. Returning -1 would add Slurm's error lines for every task. */
    if (!apply(&plan, fallback, &task, &job))
        _exit(EXIT_STOPPED);
    return 0;
}
