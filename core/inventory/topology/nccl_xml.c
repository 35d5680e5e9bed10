/* Reads NCCL_TOPO_FILE. It has no cores or sockets, so each CPU counts as a core and each NUMA node as a socket. */
#include "core/inventory/topology/sources.h"

#include "core/util/string.h"

#include <stdlib.h>
#include <string.h>

static bool read_device(const struct element *pci, struct device device, struct topology *topology, struct error *error)
{
    const struct element *nic = xml_child(pci, "nic");
    const size_t first = topology->nic_count;
    struct pci_id id = {
        .class = (uint16_t)(strtoul(xml_attribute(pci, "class"), NULL, 16) >> 8),
        .vendor = (uint16_t)strtoul(xml_attribute(pci, "vendor"), NULL, 16),
        .device = (uint16_t)strtoul(xml_attribute(pci, "device"), NULL, 16),
    };

    if (xml_child(pci, "gpu") && classify_device(id, true, &device.vendor) == DEVICE_KINDS)
        id = (struct pci_id){.class = CLASS_3D};
    /* NCCL looks a missing class up in sysfs. Such a device is of no use, but can still correct a location. */
    device.down = id.class == 0 && !nic;
    if (id.class == 0)
        id.class = CLASS_ETHERNET;
    /* A NIC has a <net> for each port or function. "a+b" is a pair that NCCL has merged. */
    for (const struct element *net = nic ? nic->children : NULL; net; net = net->next) {
        bool is_new = streq(net->name, "net") && !strchr(xml_attribute(net, "name"), '+');

        string_copy(device.name, sizeof device.name, xml_attribute(net, "name"));
        for (size_t i = first; i < topology->nic_count; i++)
            is_new &= !streq(topology->nics[i].name, device.name);
        if (is_new && !add_pci_device(topology, device, xml_attribute(pci, "busid"), id, true, error))
            return false;
    }
    /* The file lists a NIC because NCCL is to use it, so it is taken to have RDMA. */
    return topology->nic_count > first ||
           add_pci_device(topology, device, xml_attribute(pci, "busid"), id, !device.down, error);
}

/* Bridges are numbered downwards, to stay clear of hwloc's when one topology corrects the other. */
static bool read_pci(const struct element *pci, struct device place, uint16_t *bridges, struct topology *topology,
                     struct error *error)
{
    const bool is_pci = streq(pci->name, "pci");

    if (is_pci && !xml_child(pci, "pci"))
        return read_device(pci, place, topology, error);
    if (place.depth == MAX_PCI_DEPTH)
        return FAIL(error, "a device has more than the limit of %d bridges", MAX_PCI_DEPTH);
    /* The file shows no host bridges, so a topmost switch counts as its own host bridge too. */
    for (int count = place.depth == 0 ? 2 : 1; is_pci && count > 0; count--)
        place.bridges[place.depth++] = --*bridges;
    for (const struct element *child = pci->children; child; child = child->next)
        if (streq(child->name, "pci") && !read_pci(child, place, bridges, topology, error))
            return false;
    return true;
}

/* NCCL writes -1 for devices without a NUMA node. */
enum { NO_NUMA_HINT = UINT16_MAX };

static uint16_t numa_hint_of(const struct element *cpu)
{
    uint64_t number = 0;

    return parse_number(xml_attribute(cpu, "numaid"), BITSET_SIZE - 1, &number) ? (uint16_t)number : NO_NUMA_HINT;
}

bool read_nccl_xml(const struct element *root, struct topology *topology, struct error *error)
{
    uint16_t bridges = UINT16_MAX;
    struct bitset seen = {0};

    for (const struct element *element = root->children; element; element = element->next) {
        const char *affinity = xml_attribute(element, "affinity");
        struct device place = {.numa_hint = numa_hint_of(element)};

        if (!streq(element->name, "cpu"))
            continue;
        if (*affinity && !bitset_parse_mask(affinity, &place.cpus))
            return FAIL(error, "'%.40s' is not a mask of at most %d CPUs", affinity, MAX_CPUS);
        const uint16_t numa = place.numa_hint == NO_NUMA_HINT ? 0 : place.numa_hint;
        for (size_t cpu = bitset_next(&place.cpus, 0); cpu != NONE; cpu = bitset_next(&place.cpus, cpu + 1))
            if (!bitset_has(&seen, cpu))
                topology->cpus[topology->cpu_count++] = (struct cpu){(uint16_t)cpu, (uint16_t)cpu, numa, numa};
        bitset_join(&seen, &place.cpus);
        if (!read_pci(element, place, &bridges, topology, error))
            return false;
    }
    return true;
}

static void give_placeholder_cpus(struct topology *topology, uint16_t numa)
{
    const struct bitset taken = topology_cpus(topology);
    const uint16_t number = numa == NO_NUMA_HINT ? 0 : numa;
    struct bitset cpus = {0};
    size_t wanted = 0;

    for (size_t i = 0; i < topology->gpu_count; i++)
        wanted += topology->gpus[i].numa_hint == numa;
    for (uint16_t cpu = 0; cpu < MAX_CPUS && bitset_count(&cpus) < LARGER(wanted, 1); cpu++) {
        if (!bitset_has(&taken, cpu)) {
            bitset_add(&cpus, cpu);
            topology->cpus[topology->cpu_count++] = (struct cpu){cpu, cpu, number, number};
        }
    }
    for (size_t i = 0; i < topology->gpu_count + topology->nic_count; i++) {
        struct device *device = i < topology->gpu_count ? &topology->gpus[i] : &topology->nics[i - topology->gpu_count];

        if (device->numa_hint == numa && bitset_count(&device->cpus) == 0)
            device->cpus = cpus;
    }
}

bool add_placeholder_cpus(const struct element *root, struct topology *topology)
{
    const size_t before = topology->cpu_count;

    for (const struct element *cpu = root->children; cpu && topology->cpu_count < MAX_CPUS; cpu = cpu->next)
        if (streq(cpu->name, "cpu") && !*xml_attribute(cpu, "affinity"))
            give_placeholder_cpus(topology, numa_hint_of(cpu));
    return topology->cpu_count > before;
}
