#include "core/inventory/resources.h"

#include "core/slurm/conf.h"
#include "core/util/string.h"

#include <stdlib.h>
#include <string.h>

static size_t count_numa_nodes(const struct topology *topology)
{
    const struct bitset cpus = topology_cpus(topology), numas = locality_of(topology, &cpus).numas;

    return bitset_count(&numas);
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
    if (share->tasks > MAX_TASKS_A_NODE)
        resources.failure = arena_format(arena, "it has more than the limit of %d tasks", MAX_TASKS_A_NODE);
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

    if (bitset_count(&share->gpus) > 0)
        show_gpus(&machine->topology, share->gpus.words[0], &machine->gpus);

    resources.cpus = (uint32_t)bitset_count(&machine->cpus);
    resources.gpus = (uint32_t)machine->gpus.count;
    /* The agent runs inside one task, whose cgroup may hide the other tasks' GPUs. */
    if (resources.gpus > 0 && resources.gpus < resources.host.granted_gpus &&
        environment_get(job, "SLURMD_TRES_BIND")) {
        resources.gpus = resources.host.granted_gpus;
        if (resources.gpus == machine->topology.gpu_count)
            show_all_gpus(&machine->topology, &machine->gpus);
    }
    if (resources.gpus > 0) {
        resources.devices_constrained = strspn(slurm_conf_get("cgroup.conf", "ConstrainDevices").text, "yYtT1") > 0;
        inventory_read_gpu_stack(arena, "", &machine->topology, &resources.host);
    }
    return resources;
}
