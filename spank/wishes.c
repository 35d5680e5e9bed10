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

enum { MOST_ARGUMENTS = 512 };

struct command_line {
    char *bytes; /* for the caller to free */
    char *arguments[MOST_ARGUMENTS];
    size_t count; /* also of those that did not fit */
};

/* SPANK shows a plugin neither srun's options nor its command line. */
static void read_command_line(struct command_line *line)
{
    enum { MAX_COMMAND_LINE = 16 * 1024 * 1024 };
    struct error ignored;
    size_t size = 0;

    line->bytes = read_file("/proc/self/cmdline", MAX_COMMAND_LINE, &size, &ignored);
    line->count = 0;
    for (size_t at = 0; line->bytes && at < size; at += strlen(line->bytes + at) + 1, line->count++)
        if (line->count < MOST_ARGUMENTS)
            line->arguments[line->count] = line->bytes + at;
}

bool may_be_heterogeneous(void)
{
    struct command_line line;
    bool found = false;

    read_command_line(&line);
    for (size_t i = 0; i < SMALLER(line.count, MOST_ARGUMENTS); i++)
        found |= streq(line.arguments[i], ":") || starts_with(line.arguments[i], "--het-group");
    free(line.bytes);
    return found;
}

bool tasks_folder(char *folder, size_t size)
{
    struct command_line line;

    read_command_line(&line);
    const char *given = long_option(line.arguments, SMALLER(line.count, MOST_ARGUMENTS), "--chdir");
    const bool known = given && *given == '/'
                           ? string_copy(folder, size, given)
                           : getcwd(folder, size) && (!given || string_append(folder, size, "/%s", given));
    free(line.bytes);
    return known;
}

struct wishes read_wishes(spank_t spank)
{
    const struct environment initial = {initial_entries};
    struct command_line line;
    char **program = NULL;
    int program_count = 0;

    read_command_line(&line);
    spank_get_item(spank, S_JOB_ARGV, &program_count, &program);

    const size_t own = line.count - SMALLER((size_t)program_count, line.count);
    const struct wishes wishes = wishes_of_srun(line.arguments, SMALLER(own, MOST_ARGUMENTS), &initial);
    free(line.bytes);
    return wishes;
}
