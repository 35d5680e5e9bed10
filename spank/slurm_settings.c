/* What slurm.conf says. srun and slurmstepd have both symbols in every release so far, though no public header does. */
#include "spank/plugin.h"

#include <slurm/slurm.h>

extern uint16_t *slurm_get_srun_port_range(void) __attribute__((weak));
extern slurm_conf_t slurm_conf __attribute__((weak));

struct port_range srun_ports(void)
{
    const uint16_t *range = slurm_get_srun_port_range ? slurm_get_srun_port_range() : NULL;

    return range && range[0] ? (struct port_range){range[0], range[1]} : (struct port_range){0};
}

uint32_t unkillable_timeout_ms(void)
{
    enum { USUAL_S = 60 };

    return 1000U * (&slurm_conf && slurm_conf.unkillable_timeout ? slurm_conf.unkillable_timeout : USUAL_S);
}
