#include "core/survey/layout.h"

#include "core/base/string.h"
#include "core/survey/slurm_conf.h"

#include <stdlib.h>
#include <string.h>

const struct field layout_fields[] = {
    OPTIONAL_TEXT_FIELD(struct layout, trouble),
    NUMBER_FIELD(struct layout, gpus),
    NUMBER_FIELD(struct layout, cpus),
    NUMBER_FIELD(struct layout, remote_tasks),
    FLAG_FIELD(struct layout, devices_constrained),
    RECORD_FIELD(struct layout, host, host_fields),
    END_OF_FIELDS,
};

/* False where Slurm counts more cores than the node has, and so describes it otherwise than hwloc does. */
static bool cpus_of_cores(const struct topology *topology, const struct bitset *cores, struct bitset *cpus)
{
    size_t core = 0;

    *cpus = (struct bitset){0};
    for (size_t i = 0; i < topology->cpu_count; i++) {
        core += i > 0 && topology->cpus[i].core != topology->cpus[i - 1].core;
        if (bitset_has(cores, core))
            bitset_add(cpus, topology->cpus[i].number);
    }
    return bitset_count(cpus) > 0 && bitset_next(cores, core + 1) == NONE;
}

static bool slurm_constrains_devices(struct arena *arena)
{
    const char *value = slurm_conf_value(arena, "cgroup.conf", "ConstrainDevices");

    return !is_empty(value) && strchr("yYtT1", *value);
}

struct layout survey_layout(struct arena *arena, const struct environment *job, const struct survey *survey,
                            const struct share *share, const struct program *program, struct machine *machine)
{
    struct layout layout = {0};
    struct error error;

    survey_limits("", job, &layout.host);
    survey_mpi(arena, job, program, &layout.host);
    layout.host.cpu_model = cpu_model(arena);
    if (!machine)
        return layout;
    if (share->tasks > MAX_TASKS_A_NODE)
        layout.trouble = arena_format(arena, "it has more than the limit of %d tasks", MAX_TASKS_A_NODE);
    else if (!machine_from_node(job, survey, machine, &error))
        layout.trouble = arena_copy(arena, error.text);
    if (layout.trouble)
        return layout;
    machine->cpus = share->cpus;
    if (bitset_count(&share->cpus) == 0 && !cpus_of_cores(&machine->topology, &share->cores, &machine->cpus))
        get_own_cpus(&machine->cpus);

    if (bitset_count(&share->gpus) > 0)
        show_gpus(&machine->topology, share->gpus.words[0], &machine->gpus);

    layout.cpus = (uint32_t)bitset_count(&machine->cpus);
    layout.gpus = (uint32_t)machine->gpus.count;
    /* The launcher's agent runs inside one task, whose cgroup may hide the other tasks' GPUs. */
    if (layout.gpus > 0 && layout.gpus < layout.host.granted_gpus && environment_get(job, "SLURMD_TRES_BIND")) {
        layout.gpus = layout.host.granted_gpus;
        if (layout.gpus == machine->topology.gpu_count)
            show_all_gpus(&machine->topology, &machine->gpus);
    }
    if (layout.gpus > 0) {
        layout.devices_constrained = slurm_constrains_devices(arena);
        survey_gpu_stack(arena, "", &machine->topology, &layout.host);
    }
    return layout;
}
