/* What the job's own command line says about placement. Such a wish wins over comm-tune's. */
#pragma once

#include "core/model/options.h"
#include "core/util/os/environment.h"

/* `arguments` are srun's own, without the program. The environment is the one that srun starts with. */
struct binding_options srun_binding_options(char *const *arguments, size_t count,
                                            const struct environment *environment);

/* The value of a long option in either form, which getopt lets the user cut short to `stem`. "" where it has none. */
const char *long_option(char *const *arguments, size_t count, const char *stem);

/* The partition of the allocation that this process is in, or else the one that srun's options name; or NULL. */
const char *named_partition(char *const *arguments, size_t count);

/* The folder that srun is told to start the tasks in, or NULL. */
const char *named_folder(char *const *arguments, size_t count);
