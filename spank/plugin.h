/* The plugin shares its process and its symbol table with Slurm, so it links libc alone and exports only SPANK's names.
 */
#pragma once

#include "core/base/options.h"
#include "core/base/wishes.h"

#include <slurm/spank.h>

/* The batch, extern and interactive steps have numbers from here on. */
#define FIRST_SPECIAL_STEP 0xfffffff0U

/* option.c: in srun, sbatch and salloc */
int option_register(spank_t spank);
bool option_resolve(struct options *options, struct error *error);

/* allocator.c: in sbatch and salloc */
int allocator_post_opt(void);

/* srun.c */
int srun_init(spank_t spank);
int srun_post_opt(spank_t spank);
int srun_user_init(spank_t spank);
void srun_exit(void);

/* wishes.c */
void copy_initial_variables(void);
bool may_be_heterogeneous(void);
bool tasks_folder(char *folder, size_t size);
struct wishes read_wishes(spank_t spank);

/* mpirun.c */
bool starts_mpirun_daemons(spank_t spank);
void note_mpirun_daemons(void);

/* slurmstepd.c */
void stepd_user_init(spank_t spank);
void stepd_task_init(spank_t spank);

/* helper.c: beside the plugin in a build tree, else where it was installed */
const char *helper_path(void);
