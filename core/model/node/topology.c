#include "core/model/node/topology.h"

#include <string.h>

struct locality locality_of(const struct topology *topology, const struct bitset *cpus)
{
    struct locality locality = {.cpus = *cpus};

    for (const struct cpu *cpu = topology->cpus; cpu < topology->cpus + topology->cpu_count; cpu++) {
        if (bitset_has(cpus, cpu->number)) {
            bitset_add(&locality.numas, cpu->numa);
            bitset_add(&locality.packages, cpu->package);
        }
    }
    return locality;
}

enum distance locality_distance(const struct locality *a, const struct locality *b)
{
    if (!bitset_intersects(&a->packages, &b->packages))
        return DISTANCE_REMOTE;
    if (!bitset_intersects(&a->numas, &b->numas))
        return DISTANCE_SOCKET;
    return bitset_intersects(&a->cpus, &b->cpus) ? DISTANCE_LOCAL : DISTANCE_NUMA;
}

enum distance cpu_distance(const struct locality *locality, const struct cpu *cpu)
{
    if (bitset_has(&locality->cpus, cpu->number))
        return DISTANCE_LOCAL;
    if (!bitset_has(&locality->packages, cpu->package))
        return DISTANCE_REMOTE;
    return bitset_has(&locality->numas, cpu->numa) ? DISTANCE_NUMA : DISTANCE_SOCKET;
}

size_t shared_bridges(const struct device *a, const struct device *b)
{
    size_t shared = 0;

    while (shared < SMALLER(a->depth, b->depth) && a->bridges[shared] == b->bridges[shared])
        shared++;
    return shared;
}

void topology_copy(struct topology *to, const struct topology *from)
{
    const size_t tail = offsetof(struct topology, aliases);

    memcpy(to, from, offsetof(struct topology, cpus) + from->cpu_count * sizeof *from->cpus);
    memcpy(to->gpus, from->gpus, from->gpu_count * sizeof *from->gpus);
    memcpy(to->nics, from->nics, from->nic_count * sizeof *from->nics);
    memcpy((char *)to + tail, (const char *)from + tail, sizeof *to - tail);
}

struct bitset topology_cpus(const struct topology *topology)
{
    struct bitset cpus = {0};

    for (size_t i = 0; i < topology->cpu_count; i++)
        bitset_add(&cpus, topology->cpus[i].number);
    return cpus;
}

#define IS_STRING(array) (memchr(array, '\0', sizeof(array)) != NULL)

static bool devices_are_valid(const struct device *devices, size_t count)
{
    for (const struct device *device = devices; device < devices + count; device++)
        if (device->kind >= DEVICE_KINDS || device->depth > MAX_PCI_DEPTH || !IS_STRING(device->pci) ||
            !IS_STRING(device->name) || !IS_STRING(device->file))
            return false;
    return true;
}

bool topology_is_valid(const struct topology *topology)
{
    const struct gpu_variables *names = &topology->gpu_variables;

    if (!IS_STRING(names->visible) || !IS_STRING(names->nested) || !IS_STRING(names->aliases[0]) ||
        !IS_STRING(names->aliases[1]) || !IS_STRING(names->order) || !IS_STRING(names->partition_prefix))
        return false;
    if (topology->cpu_count == 0 || topology->cpu_count > MAX_CPUS || topology->gpu_count > MAX_GPUS ||
        topology->nic_count > MAX_NICS || topology->alias_count > MAX_GPU_ALIASES)
        return false;
    for (size_t i = 0; i < topology->alias_count; i++)
        if (topology->aliases[i].gpu >= topology->gpu_count || !IS_STRING(topology->aliases[i].id))
            return false;
    return devices_are_valid(topology->gpus, topology->gpu_count) &&
           devices_are_valid(topology->nics, topology->nic_count);
}

const char *distance_name(enum distance distance)
{
    static const char *const names[] = {"switch", "host bridge", "local", "NUMA node", "socket", "remote"};

    return names[distance];
}
