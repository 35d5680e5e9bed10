/* Gives Open MPI its fork agent: in the batch script for mpirun itself, and on the other nodes for its daemons. */
#include "spank/plugin.h"

#include "core/bind/undo_log.h"
#include "core/spawn/fork_agent.h"
#include "core/spawn/session_env.h"
#include "core/util/string.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* sbatch and salloc decide, so that slurmstepd need not read the policy. The prefix survives --export=NONE. */
#define WANTED_VARIABLE "SLURM_MPIRUN_COMM_TUNE"

static const char *const variables[] = {FORK_AGENT_VARIABLES};

/* The partition is not known yet. The fork agent does nothing where srun then finds that it is not covered. */
static bool any_partition_covers_mpirun(void)
{
    const struct entries *entries = &site_policy.entries;

    for (size_t i = 0; i < entries->count; i++)
        if (same_word(entries->items[i].key, site_keys[KEY_MPIRUN].name) && same_word(entries->items[i].value, "yes"))
            return !policy_is_disabled(&site_policy);
    return false;
}

void request_fork_agent(const struct options *options)
{
    const bool wanted = options->site_enabled ? any_partition_covers_mpirun() : options->mode != MODE_OFF;

    environment_set(&process_environment, WANTED_VARIABLE, wanted && !site_policy.broken ? "1" : NULL);
}

bool has_fork_agent(void)
{
    const char *agent = getenv(variables[0]);

    return agent && streq(strchr(agent, ' '), " " FORK_AGENT_SUBCOMMAND);
}

/* Apptainer passes the script's variables on, and an mpirun in its image would not find the agent. */
static void hide_from_containers(struct undo_log *undo_log, const char *variable)
{
    static const char *const prefixes[] = {"APPTAINERENV_", "SINGULARITYENV_"};

    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        char name[64] = "";

        string_append(name, sizeof name, "%s%s", prefixes[i], variable);
        if (!environment_get(undo_log->environment, name))
            undo_log_set(undo_log, name, "");
    }
}

void set_fork_agent(const struct environment *job, bool is_ordinary_step)
{
    /* On one node, mpirun starts no daemon. */
    const bool wanted = is_ordinary_step ? environment_get(job, SESSION_ENV_FORK_AGENT) != NULL
                                         : environment_get(job, WANTED_VARIABLE) &&
                                               environment_number(job, "SLURM_JOB_NUM_NODES", UINT32_MAX, 0) > 1;
    struct undo_log undo_log = {.environment = job};

    environment_set(job, WANTED_VARIABLE, NULL);
    /* A batch job inherits the agent from a job that submitted it. */
    if (wanted || environment_get(job, variables[0]))
        undo_log_restore(job);
    if (!wanted)
        return;
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        if (!is_empty(environment_get(job, variables[i])))
            return;
    /* Open MPI splits the value at blanks. */
    if (strchr(helper_path(), ' ') || access(helper_path(), X_OK) != 0)
        return;
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        undo_log_offer(&undo_log, variables[i], "%s " FORK_AGENT_SUBCOMMAND, helper_path());
        if (!is_ordinary_step)
            hide_from_containers(&undo_log, variables[i]);
    }
    undo_log_close(&undo_log);
}
