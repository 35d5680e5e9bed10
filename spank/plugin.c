/* Sends each SPANK callback to the file of its context. */
#include "spank/plugin.h"

#pragma GCC visibility push(default)

SPANK_PLUGIN(comm_tune, 1)

/* It never fails, since in slurmstepd that would drain the node. */
int slurm_spank_init(spank_t spank, int argc, char **argv)
{
    const spank_context_t context = spank_context();

    if (context == S_CTX_LOCAL)
        srun_init();
    if (context == S_CTX_LOCAL || context == S_CTX_ALLOCATOR)
        option_load_policy(argc, argv);
    if (context == S_CTX_LOCAL || context == S_CTX_ALLOCATOR || context == S_CTX_REMOTE)
        option_register(spank);
    return 0;
}

int slurm_spank_init_post_opt(spank_t spank, int argc, char **argv)
{
    (void)argc, (void)argv;
    switch (spank_context()) {
    case S_CTX_LOCAL:
        return srun_post_opt(spank);
    case S_CTX_ALLOCATOR:
        return allocator_post_opt();
    default:
        return 0;
    }
}

int slurm_spank_local_user_init(spank_t spank, int argc, char **argv)
{
    (void)argc, (void)argv;
    return srun_user_init(spank);
}

int slurm_spank_user_init(spank_t spank, int argc, char **argv)
{
    (void)argc, (void)argv;
    stepd_user_init(spank);
    return 0;
}

int slurm_spank_task_init(spank_t spank, int argc, char **argv)
{
    (void)argc, (void)argv;
    stepd_task_init(spank);
    return 0;
}

int slurm_spank_exit(spank_t spank, int argc, char **argv)
{
    (void)spank, (void)argc, (void)argv;
    if (spank_context() == S_CTX_LOCAL)
        srun_exit();
    return 0;
}

#pragma GCC visibility pop
