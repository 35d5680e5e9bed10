/* A node's CPUs from sysfs, for a step that needs no devices. This reads one file for each core, and hwloc ten. */
#include "core/inventory/topology/sources.h"

#include "core/util/os/file.h"

#include <string.h>

#define SYSTEM "%s/sys/devices/system"

enum level { LEVEL_PACKAGE, LEVEL_NUMA, LEVEL_CORE, LEVEL_THREAD };

struct reader {
    const char *root;
    struct machine *machine; /* its `cpus` are those that have been added */
    uint16_t numa_of[MAX_CPUS];
    struct cpu next;
};

/* A list that fills the buffer may have been cut. */
static bool read_list(const struct reader *reader, struct bitset *set, const char *folder, size_t number,
                      const char *name)
{
    char text[4096];

    *set = (struct bitset){0};
    return (number == NONE
                ? read_value(text, sizeof text, SYSTEM "/%s/%s", reader->root, folder, name)
                : read_value(text, sizeof text, SYSTEM "/%s/%s%zu/%s", reader->root, folder, folder, number, name)) &&
           strlen(text) < sizeof text - 2 && bitset_parse_list(text, set);
}

/* A CPU's first NUMA node is its ordinary memory. A kernel without NUMA has no such files, and so only node 0. */
static void read_numa_nodes(struct reader *reader)
{
    struct bitset nodes, cpus, seen = {0};

    read_list(reader, &nodes, "node", NONE, "online");
    for (size_t node = bitset_next(&nodes, 0); node != NONE; node = bitset_next(&nodes, node + 1)) {
        read_list(reader, &cpus, "node", node, "cpulist");
        for (size_t cpu = bitset_next(&cpus, 0); cpu != NONE; cpu = bitset_next(&cpus, cpu + 1))
            reader->numa_of[cpu] = bitset_has(&seen, cpu) ? reader->numa_of[cpu] : (uint16_t)node;
        bitset_or(&seen, &cpus);
    }
}

static bool find_siblings(struct reader *reader, enum level level, size_t cpu, struct bitset *siblings)
{
    if (level == LEVEL_NUMA) {
        reader->next.numa = reader->numa_of[cpu];
        for (size_t other = 0; other < MAX_CPUS; other++)
            if (reader->numa_of[other] == reader->next.numa)
                bitset_add(siblings, other);
        return true;
    }
    reader->next.package += level == LEVEL_PACKAGE;
    return read_list(reader, siblings, "cpu", cpu,
                     level == LEVEL_PACKAGE ? "topology/core_siblings_list" : "topology/thread_siblings_list") &&
           bitset_has(siblings, cpu);
}

/* In hwloc's order: by package, NUMA node and core, each in the order of its first CPU. */
static bool add_cpus(struct reader *reader, const struct bitset *cpus, enum level level)
{
    struct machine *machine = reader->machine;

    for (size_t cpu = bitset_next(cpus, 0); cpu != NONE; cpu = bitset_next(cpus, cpu + 1)) {
        struct bitset siblings = {0};

        if (bitset_has(&machine->cpus, cpu))
            continue;
        if (level == LEVEL_THREAD) {
            reader->next.number = (uint16_t)cpu;
            machine->topology.cpus[machine->topology.cpu_count++] = reader->next;
            bitset_add(&machine->cpus, cpu);
            continue;
        }
        if (!find_siblings(reader, level, cpu, &siblings))
            return false;
        bitset_and(&siblings, cpus);
        if (!add_cpus(reader, &siblings, level + 1))
            return false;
        reader->next.core += level == LEVEL_CORE;
    }
    return true;
}

bool read_cpus_from_sysfs(const char *root, struct machine *machine)
{
    struct reader reader = {root, machine};
    struct bitset online;

    read_numa_nodes(&reader);
    return read_list(&reader, &online, "cpu", NONE, "online") && add_cpus(&reader, &online, LEVEL_PACKAGE);
}
