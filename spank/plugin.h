/* The plugin shares Slurm's process and symbol table, so it links only libc and exports only SPANK's names. */
#pragma once

#include "core/config/policy.h"
#include "core/slurm/srun_options.h"

#include <slurm/spank.h>

/* The batch, extern and interactive steps have numbers from here on. */
#define FIRST_SPECIAL_STEP 0xfffffff0U

#define SPANK_CALLBACK(name)                                                                         \
    __attribute__((visibility("default"))) int name(spank_t spank, __attribute__((unused)) int argc, \
                                                    __attribute__((unused)) char **argv)

/* option.c: in srun, sbatch and salloc */
extern struct policy site_policy;
void option_register(spank_t spank);
void option_load_policy(int argc, char **argv);
bool option_resolve(const char *partition, struct job_config *job_config); /* prints its own error */
int allocator_post_opt(void);

/* srun.c */
void srun_init(void);
int srun_post_opt(spank_t spank);

/* command_line.c */
void read_command_line(void);
bool may_be_heterogeneous(void);
bool is_asynchronous(spank_t spank);
const char *read_partition(spank_t spank);
struct binding_options read_binding_options(spank_t spank);

/* slurm_settings.c: SrunPortRange */
struct port_range srun_ports(void);

/* mpirun.c */
bool starts_mpirun_daemons(spank_t spank);
void note_mpirun_daemons(const struct options *options, uint32_t job_id);

/* helper.c: beside the plugin in a build tree, else where it was installed */
const char *helper_path(void);
