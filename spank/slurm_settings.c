/* What slurm.conf says. srun has this symbol in every release so far, though no public header does. */
#include "spank/plugin.h"

extern uint16_t *slurm_get_srun_port_range(void) __attribute__((weak));

struct port_range srun_ports(void)
{
    const uint16_t *range = slurm_get_srun_port_range ? slurm_get_srun_port_range() : NULL;

    return range && range[0] ? (struct port_range){range[0], range[1]} : (struct port_range){0};
}
