#include "core/task/torch_fallback.h"

#include "core/model/node/topology.h"
#include "core/util/hostlist.h"

#include <string.h>

static bool keep_first(void *first, const char *name)
{
    string_copy(first, MAX_NODE_NAME + 1, name);
    return false;
}

/* Every node must arrive at the same port. It lies below the usual ephemeral range, and differs between steps. */
static uint32_t master_port(const struct environment *job)
{
    enum { LOWEST = 10000, COUNT = 22000, STEPS_PER_JOB = 101 };
    const uint64_t step = environment_number(job, "SLURM_JOB_ID", UINT32_MAX, 0) * STEPS_PER_JOB +
                          environment_number(job, "SLURM_STEP_ID", UINT32_MAX, 0);

    return (uint32_t)environment_number(job, "MASTER_PORT", UINT16_MAX, LOWEST + step % COUNT);
}

static void offer_to_torchrun(struct undo_log *undo_log, const struct task *task)
{
    const struct environment *job = undo_log->environment;
    const uint32_t gpus = (uint32_t)environment_number(job, "SLURM_GPUS_ON_NODE", MAX_GPUS, 0);

    undo_log_offer(undo_log, "PET_NNODES", "%u", task->world_size);
    undo_log_offer(undo_log, "PET_NODE_RANK", "%u", task->rank);
    undo_log_offer(undo_log, "PET_MASTER_ADDR", "%s", environment_get(job, "MASTER_ADDR"));
    undo_log_offer(undo_log, "PET_MASTER_PORT", "%u", master_port(job));
    if (gpus > 0)
        undo_log_offer(undo_log, "PET_NPROC_PER_NODE", "%u", gpus);
}

/* With --gpus-per-task, a task's one GPU has index 0 whatever its local rank. */
static size_t device_index(const struct environment *job)
{
    const char *binding = environment_get(job, "SLURMD_TRES_BIND");

    return binding && strstr(binding, "gpu:") && !strstr(binding, "none") ? 0 : NONE;
}

/* Only the agent reads options and scripts. A container that inherits the variables loses nothing by this. */
static struct container_plan guess_container(char *const *program)
{
    for (; *program; program++)
        if (list_has("apptainer singularity", " ", path_name(*program)))
            return (struct container_plan){CONTAINER_CLEAN, streq(path_name(*program), "singularity")};
    return (struct container_plan){CONTAINER_NONE};
}

void set_torch_fallback(const struct task_setup *setup)
{
    const struct environment *job = setup->job;
    const char *step_nodes = environment_get(job, "SLURM_STEP_NODELIST");
    struct undo_log undo_log = {job, guess_container(setup->program)};
    char first[MAX_NODE_NAME + 1] = "";

    /* submitit sets these variables itself, and raises an error if one is set already. */
    if (setup->task.world_size == 0 || environment_get(job, "SUBMITIT_EXECUTOR"))
        return;
    offer_torch_ranks(&undo_log, &setup->task, device_index(job));
    /* Under mpirun, Slurm's variables describe the daemons' step, which lacks mpirun's own node. */
    if (step_nodes && setup->port_offset == 0)
        hostlist_each(step_nodes, keep_first, first);
    if (*first) {
        undo_log_offer(&undo_log, "MASTER_ADDR", "%s", first);
        undo_log_offer(&undo_log, "MASTER_PORT", "%u", master_port(job));
    }
    if (*first && environment_number(job, "SLURM_STEP_NUM_NODES", MAX_NODES, 0) == setup->task.world_size)
        offer_to_torchrun(&undo_log, &setup->task);
    undo_log_close(&undo_log);
}
