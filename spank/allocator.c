/* In sbatch and salloc. Slurm itself hands the option on to every srun inside. */
#include "spank/plugin.h"

#include <stdlib.h>

int allocator_post_opt(void)
{
    const char *variable = getenv("COMM_TUNE");
    struct job_config job_config;

    if (!option_resolve(NULL, &job_config))
        return -1;
    if (variable)
        setenv("SLURM_COMM_TUNE", variable, 1);
    return 0;
}
