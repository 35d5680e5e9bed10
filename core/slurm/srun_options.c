#include "core/slurm/srun_options.h"

#include "core/util/bitset.h"
#include "core/util/string.h"

#include <string.h>

struct line {
    char *const *arguments;
    size_t count;
    const struct environment *environment;
};

const char *long_option(char *const *arguments, size_t count, const char *stem)
{
    const char *value = NULL;

    for (size_t i = 0; i < count; i++) {
        const char *equals = strchr(arguments[i], '=');

        if (starts_with(arguments[i], stem))
            value = equals ? equals + 1 : i + 1 < count ? arguments[i + 1] : "";
    }
    return value;
}

static const char *short_option(const struct line *command, const char *flag)
{
    for (size_t i = 0; i < command->count; i++)
        if (starts_with(command->arguments[i], flag))
            return command->arguments[i][2] || i + 1 == command->count ? command->arguments[i] + 2
                                                                       : command->arguments[i + 1];
    return NULL;
}

/* Never NULL. */
static const char *wish(const struct line *command, const char *stem, const char *variable)
{
    const char *value = long_option(command->arguments, command->count, stem);

    if (!value)
        value = environment_get(command->environment, variable);
    return value ? value : "";
}

const char *named_partition(char *const *arguments, size_t count)
{
    const struct line command = {arguments, count, &process_environment};
    const char *name = environment_get(&process_environment, "SLURM_JOB_PARTITION");

    if (is_empty(name))
        name = short_option(&command, "-p");
    if (is_empty(name))
        name = wish(&command, "--part", "SLURM_PARTITION");
    return *name ? name : NULL;
}

const char *named_folder(char *const *arguments, size_t count)
{
    const struct line command = {arguments, count, &process_environment};
    const char *folder = short_option(&command, "-D");

    if (!folder)
        folder = wish(&command, "--chdir", "SLURM_REMOTE_CWD");
    return *folder ? folder : environment_get(&process_environment, "SLURM_WORKING_DIR");
}

static bool names_a_binding(const char *value)
{
    char word[16];

    while (list_next(&value, ",", word, sizeof word))
        if (!list_has("v,verbose,q,quiet", ",", word))
            return true;
    return false;
}

/* Tasks can be moved to their GPUs only if no two of them have the same one. */
static bool gives_distinct_gpus(const char *binding)
{
    const char *targets = strstr(binding, "map_gpu:");
    struct bitset gpus;
    size_t entries = 1;

    if (!targets)
        return !names_a_binding(binding) || strstr(binding, "per_task") || streq(binding, "single:1") ||
               strstr(binding, "none");
    for (const char *at = targets; *at; at++)
        entries += *at == ',';
    return bitset_parse_list(targets + strlen("map_gpu:"), &gpus) && bitset_count(&gpus) == entries;
}

struct binding_options srun_binding_options(char *const *arguments, size_t count, const struct environment *environment)
{
    const struct line command = {arguments, count, environment};
    const char *gpu_binding = wish(&command, "--gpu-b", "SLURM_GPU_BIND");
    const char *resources =
        short_option(&command, "-m") ? short_option(&command, "-m") : wish(&command, "--dist", "SLURM_DISTRIBUTION");
    struct binding_options binding_options = {
        .shares_gpus = strstr(wish(&command, "--gres-f", "SLURM_GRES_FLAGS"), "allow-task-sharing")};

    if (!*gpu_binding && strstr(wish(&command, "--tres-b", "SLURM_TRES_BIND"), "gpu"))
        gpu_binding = wish(&command, "--tres-b", "SLURM_TRES_BIND");
    binding_options.binds_cpus = names_a_binding(wish(&command, "--cpu-b", "SLURM_CPU_BIND")) ||
                                 long_option(arguments, count, "--cpu_b") ||
                                 names_a_binding(wish(&command, "--mem-b", "SLURM_MEM_BIND")) ||
                                 strchr(resources, ':') || !gives_distinct_gpus(gpu_binding);
    binding_options.gpus_per_task =
        !strstr(gpu_binding, "none") &&
        (strstr(gpu_binding, "per_task") || strstr(gpu_binding, "single") || strstr(gpu_binding, "map_gpu") ||
         *wish(&command, "--ntasks-per-g", "SLURM_NTASKS_PER_GPU") ||
         *wish(&command, "--gpus-per-t", "SLURM_GPUS_PER_TASK") ||
         strstr(wish(&command, "--tres-per-t", "SLURM_TRES_PER_TASK"), "gpu"));
    /* From 23.11 on, SLURM_TRES_PER_TASK carries it. */
    if (!short_option(&command, "-c") && !*wish(&command, "--cpus-per-t", "SRUN_CPUS_PER_TASK") &&
        !strstr(wish(&command, "--tres-per-t", "SLURM_TRES_PER_TASK"), "cpu"))
        binding_options.lost_cpus_per_task =
            (uint32_t)environment_number(environment, "SLURM_CPUS_PER_TASK", UINT16_MAX, 0);
    return binding_options;
}
