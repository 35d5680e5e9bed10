/* The callbacks that run in several contexts. The others are in srun.c and slurmstepd.c. */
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

SPANK_CALLBACK(slurm_spank_init_post_opt)
{
    if (spank_context() == S_CTX_ALLOCATOR)
        return allocator_post_opt();
    return spank_context() == S_CTX_LOCAL ? srun_post_opt(spank) : 0;
}

#pragma GCC visibility pop
