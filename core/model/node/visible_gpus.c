#include "core/model/node/visible_gpus.h"

#include "core/util/string.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

uint64_t openable_gpus(const struct topology *topology)
{
    uint64_t openable = 0;

    for (size_t i = 0; i < topology->gpu_count; i++)
        if (!*topology->gpus[i].file || access(topology->gpus[i].file, R_OK) == 0)
            openable |= UINT64_C(1) << i;
    return openable;
}

bool is_gpu_slice(const struct topology *topology, const char *id)
{
    return *topology->gpu_variables.partition_prefix && starts_with(id, topology->gpu_variables.partition_prefix);
}

size_t find_gpu_by_id(const struct topology *topology, const char *id)
{
    const char *prefix = topology->gpu_variables.partition_prefix;
    size_t found = NONE;

    for (size_t i = 0; i < topology->alias_count; i++)
        if (streq(topology->aliases[i].id, id))
            return topology->aliases[i].gpu;
    /* The id of a partition may start with that of its GPU, up to a slash. */
    id += starts_with(id, prefix) ? strlen(prefix) : 0;
    for (size_t i = 0; starts_with(id, "GPU-") && i < topology->gpu_count; i++) {
        if (strncasecmp(topology->gpus[i].name, id, strcspn(id, "/")) != 0)
            continue;
        if (found != NONE)
            return NONE;
        found = i;
    }
    return found;
}

void show_gpus(const struct topology *topology, uint64_t set, struct visible_gpus *visible)
{
    visible->count = 0;
    visible->unlocated = false;
    string_copy(visible->variable, sizeof visible->variable, topology->gpu_variables.visible);
    for (size_t i = 0; i < topology->gpu_count; i++) {
        snprintf(visible->ids[i], MAX_GPU_ID, "%zu", i);
        if (set >> i & 1)
            visible->gpus[visible->count++] = (uint8_t)i;
    }
}

void show_all_gpus(const struct topology *topology, struct visible_gpus *visible)
{
    show_gpus(topology, UINT64_MAX, visible);
}

/* An index counts among the GPUs that were visible before. An entry that matches nothing hides all after it. */
static void narrow(const struct topology *topology, const char *list, struct visible_gpus *visible)
{
    const size_t count = visible->count;
    uint8_t before[MAX_GPUS];
    char entry[MAX_GPU_ID];

    memcpy(before, visible->gpus, sizeof before);
    visible->count = 0;
    while (visible->count < MAX_GPUS && list_next(&list, ", ", entry, sizeof entry)) {
        uint64_t index = 0;
        const size_t gpu =
            parse_number(entry, MAX_GPUS, &index) && index < count ? before[index] : find_gpu_by_id(topology, entry);

        /* Only NVML knows a slice's GPU, and only where the cgroup allows that slice. */
        if (gpu == NONE && !is_gpu_slice(topology, entry))
            return;
        visible->unlocated |= gpu == NONE;
        string_copy(visible->ids[visible->count], MAX_GPU_ID, entry);
        visible->gpus[visible->count++] = gpu == NONE ? 0 : (uint8_t)gpu;
    }
}

/*
 * Under a device cgroup, Slurm counts the step's GPUs from 0. Where this process is outside that cgroup, or the
 * device files are unknown, SLURM_STEP_GPUS tells which GPUs those are.
 */
static uint64_t counted_gpus(uint64_t openable, const char *list, const char *step_list)
{
    struct bitset listed, step;

    if (!list || !step_list || !bitset_parse_list(list, &listed) || !bitset_parse_list(step_list, &step))
        return openable;
    const size_t count = bitset_count(&step);
    const bool renumbered = (listed.words[0] & ~step.words[0]) != 0 && bitset_next(&listed, count) == NONE;
    return renumbered && (size_t)__builtin_popcountll(openable) > count ? step.words[0] : openable;
}

bool job_may_use(const struct gpu_variables *variables, const struct environment *environment)
{
    const char *const names[] = {variables->visible, variables->nested, variables->aliases[0], "SLURM_STEP_GPUS",
                                 "SLURM_JOB_GPUS"};

    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (!is_empty(environment_get(environment, names[i])))
            return true;
    return !environment_get(environment, "SLURM_JOB_ID");
}

void find_visible_gpus(const struct topology *topology, uint64_t openable, const struct environment *environment,
                       struct visible_gpus *visible)
{
    const struct gpu_variables *names = &topology->gpu_variables;
    const char *list = environment_get(environment, names->visible);
    /* Slurm may set the alias to the same list as `visible`. That is a copy, and no selection among those. */
    const bool is_copy = list && streq(list, environment_get(environment, names->aliases[0]));
    const char *nested = is_copy || environment_get(environment, names->nested) ? names->nested : names->aliases[0];

    openable = counted_gpus(openable, list, environment_get(environment, "SLURM_STEP_GPUS"));
    show_gpus(topology, job_may_use(names, environment) ? openable : 0, visible);
    if (list)
        narrow(topology, list, visible);
    if (*nested && environment_get(environment, nested)) {
        string_copy(visible->variable, sizeof visible->variable, nested);
        narrow(topology, environment_get(environment, nested), visible);
    }
}
