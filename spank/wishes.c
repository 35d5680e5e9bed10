/* In srun: what the user's own options say about placement. */
#include "spank/plugin.h"

#include "core/base/file.h"
#include "core/base/string.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* srun writes its own settings into the variables that it reads, so they are copied before it does. */
static char *initial_variables[64];

static char *const *initial_entries(void *unused)
{
    (void)unused;
    return initial_variables;
}

void copy_initial_variables(void)
{
    static const char *const prefixes[] = {"SLURM_CPU_BIND=",      "SLURM_MEM_BIND=",    "SLURM_GPU",
                                           "SLURM_TRES_",          "SLURM_GRES_FLAGS=",  "SLURM_DISTRIBUTION=",
                                           "SLURM_CPUS_PER_TASK=", "SRUN_CPUS_PER_TASK="};
    size_t count = 0;

    for (char **entry = environ; *entry && count < COUNT_OF(initial_variables) - 1; entry++)
        if (starts_with_any(*entry, prefixes, COUNT_OF(prefixes)) && (initial_variables[count] = strdup(*entry)))
            count++;
}

/* SPANK shows a plugin neither srun's options nor its command line. */
struct wishes read_wishes(spank_t spank)
{
    enum { MOST_ARGUMENTS = 512, MAX_COMMAND_LINE = 16 * 1024 * 1024 };
    char *arguments[MOST_ARGUMENTS], **program = NULL;
    size_t size = 0, count = 0;
    int program_count = 0;
    struct error ignored;
    char *line = read_file("/proc/self/cmdline", MAX_COMMAND_LINE, &size, &ignored);

    for (size_t at = 0; line && at < size; at += strlen(line + at) + 1, count++)
        if (count < MOST_ARGUMENTS)
            arguments[count] = line + at;
    spank_get_item(spank, S_JOB_ARGV, &program_count, &program);
    count -= SMALLER((size_t)program_count, count);

    const struct environment initial = {initial_entries};
    const struct wishes wishes = wishes_of_srun(arguments, SMALLER(count, MOST_ARGUMENTS), &initial);
    free(line);
    return wishes;
}
