/* The one parser of srun's arguments. It reads them as srun's getopt_long does. */
#pragma once

#include "core/model/options.h"
#include "core/util/os/environment.h"

enum { UNKNOWN_OPTION = -1 };

/* srun takes an option from these variables as if it was typed. sbatch passes on those of plugins in the last. */
#define CONTAINER_VARIABLE_PREFIXES \
    "SLURM_CONTAINER=", "PYXIS_CONTAINER_IMAGE=", "PYXIS_CONTAINER_NAME=", "SLURM_SPANK__"

/* How many of the following arguments an option takes as its value, or UNKNOWN_OPTION. */
int srun_count_values(const char *option);
/* False for an abbreviation, whose meaning depends on the release and its plugins, and for an unknown name. */
bool srun_option_is_certain(const char *option);
/* The value of the option with that full name, however it was typed. "" where it has none; NULL where it is absent. */
const char *srun_option(char *const *arguments, size_t count, const char *name);

/* What the job asks of srun about binding. The environment is the one that srun starts with. */
struct binding_options srun_binding_options(char *const *arguments, size_t count,
                                            const struct environment *environment);
/* The partition of the allocation that this process is in, or else the one that srun's options name; or NULL. */
const char *named_partition(char *const *arguments, size_t count);
