#include "core/inventory/resources.h"

#include "core/slurm/conf.h"

#include <string.h>

static size_t count_numa_nodes(const struct topology *topology)
{
    const struct bitset cpus = topology_cpus(topology), numas = locality_of(topology, &cpus).numas;

    return bitset_count(&numas);
}

/* The agent runs inside one task, whose variables and cgroup may hide the other tasks' GPUs. */
static void count_step_gpus(const struct environment *job, const struct share *share, struct machine *machine,
                            struct resources *resources)
{
    const struct topology *topology = &machine->topology;
    struct visible_gpus *gpus = &machine->gpus;
    const size_t numbered = SMALLER(bitset_count(&share->gpus), MAX_GPUS), granted = resources->host.granted_gpus;
    const size_t bound = gpus->count > 0 && environment_get(job, "SLURMD_TRES_BIND") ? granted : 0;

    for (size_t i = 0; i < gpus->count; i++)
        resources->has_gpu_slices |= topology->has_gpu_slices || is_gpu_slice(topology, gpus->ids[i]);
    if (resources->has_gpu_slices && LARGER(numbered, bound) > gpus->count) {
        show_gpus(topology, 0, gpus);
        memset(gpus->gpus, 0, sizeof gpus->gpus);
        gpus->count = LARGER(numbered, bound);
        gpus->unlocated = true;
    } else if (numbered > 0) {
        show_gpus(topology, share->gpus.words[0], gpus);
    }
    resources->gpus = (uint32_t)LARGER(gpus->count, bound);
    if (bound > gpus->count && bound == topology->gpu_count)
        show_all_gpus(topology, gpus);
}

struct resources inventory_read_resources(struct arena *arena, const struct environment *job,
                                          const struct inventory *inventory, const struct share *share,
                                          const struct program *program, struct machine *machine)
{
    struct resources resources = {.program = *program};
    struct error error;

    inventory_read_limits("", job, &resources.host);
    inventory_read_mpi(arena, job, program, &resources.host);
    resources.host.cpu_model = labelled_value(arena, "/proc/cpuinfo", "model name");
    if (!machine)
        return resources;
    if (share->tasks > MAX_TASKS_PER_NODE)
        resources.failure = arena_format(arena, "it has more than the limit of %d tasks", MAX_TASKS_PER_NODE);
    else if (!machine_from_node(job, inventory, machine, &error))
        resources.failure = arena_copy(arena, error.text);
    else if (count_numa_nodes(&machine->topology) > MAX_NUMA_NODES)
        resources.failure = arena_format(arena, "it has more than the limit of %d NUMA nodes", MAX_NUMA_NODES);
    if (resources.failure)
        return resources;
    if (!machine_correct(machine, inventory_value(inventory, "NCCL_TOPO_FILE"), &error))
        resources.topology_file_error = arena_copy(arena, error.text);
    machine->cpus = share->cpus;
    if (bitset_count(&share->cpus) == 0)
        get_own_cpus(&machine->cpus);

    resources.cpus = (uint32_t)bitset_count(&machine->cpus);
    count_step_gpus(job, share, machine, &resources);
    if (resources.gpus > 0) {
        resources.devices_constrained = strspn(slurm_conf_get("cgroup.conf", "ConstrainDevices").text, "yYtT1") > 0;
        inventory_read_gpu_stack(arena, "", &machine->topology, &resources.host);
    }
    return resources;
}
