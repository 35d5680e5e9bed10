/* A SPANK plugin that binds every task to CPU 0, as a site's own binding plugin might. */
#include <sched.h>
#include <slurm/spank.h>

SPANK_PLUGIN(binder, 1)

int slurm_spank_task_init(spank_t spank, int argc, char **argv)
{
    cpu_set_t cpus;

    (void)spank, (void)argc, (void)argv;
    CPU_ZERO(&cpus);
    CPU_SET(0, &cpus);
    return sched_setaffinity(0, sizeof cpus, &cpus);
}
