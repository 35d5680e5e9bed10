/* Under srun, Lightning takes its ranks from Slurm, and keeps the job's MASTER_ADDR and MASTER_PORT. */
#include "core/frameworks/framework.h"

#include "core/runtime/text.h"

enum { FIRST_PORT = 15000, PORTS = 10000 };

static bool is_used_by(const struct parsed_command *command)
{
    const char *python = command->python;

    return (python_imports(python, "lightning") || python_imports(python, "pytorch_lightning")) &&
           python_has(python, "Trainer( Fabric( LightningCLI(");
}

/* The first node of the job, which need not be in this step. */
static const char *default_host(const struct parsed_command *command)
{
    const char *list = find_variable(command, "SLURM_NODELIST").value;
    struct strings nodes = {0};
    struct error ignored;

    return list && hostlist_expand(command->arena, list, &nodes, &ignored) && nodes.count ? nodes.items[0]
                                                                                          : command->task->first_node;
}

static void read_lightning(const struct parsed_command *command, struct rendezvous *rendezvous)
{
    const struct task_context *task = command->task;
    const char *job_name = find_variable(command, "SLURM_JOB_NAME").value;
    const struct parameter host = find_variable(command, "MASTER_ADDR"), port = find_variable(command, "MASTER_PORT");

    /* In a job with one of these names it starts its own workers, but only if LOCAL_RANK is not set. */
    if (streq(job_name, "bash") || streq(job_name, "interactive")) {
        rendezvous->exports_ranks = task->tasks == 1;
        return;
    }
    if (task->tasks == 1 || python_may_set(command->python, "MASTER_ADDR") ||
        python_may_set(command->python, "MASTER_PORT"))
        return;
    set_task_ranks(rendezvous, command);
    rendezvous->is_doubtful = !task->torch; /* older releases overwrite MASTER_ADDR */
    if (task->torch)
        set_address(rendezvous, command->arena, host, port);
    else
        set_address(rendezvous, command->arena, or_settable(host, "MASTER_ADDR", default_host(command)),
                    or_settable(port, "MASTER_PORT", number_text(command, FIRST_PORT + task->job_id % PORTS)));
}

const struct framework framework_lightning = {.name = "Lightning", .is_used_by = is_used_by, .read = read_lightning};
