/* Reads NCCL_TOPO_FILE. It has no cores or sockets, so each CPU counts as a core and each NUMA node as a socket. */
#include "core/inventory/topology/sources.h"

#include "core/util/string.h"

#include <stdlib.h>

struct reader {
    struct topology *topology;
    struct error *error;
    uint16_t bridges;
};

static bool read_device(struct reader *reader, const struct element *pci, struct device device)
{
    const struct element *net = xml_child(xml_child(pci, "nic"), "net");
    struct pci_id id = {
        .class = (uint16_t)(strtoul(xml_attribute(pci, "class"), NULL, 16) >> 8),
        .vendor = (uint16_t)strtoul(xml_attribute(pci, "vendor"), NULL, 16),
        .device = (uint16_t)strtoul(xml_attribute(pci, "device"), NULL, 16),
    };

    if (net)
        string_copy(device.name, sizeof device.name, xml_attribute(net, "name"));
    if (xml_child(pci, "gpu") && classify_device(id, true, &device.vendor) == DEVICE_KINDS)
        id = (struct pci_id){.class = CLASS_3D};
    /* The file lists a NIC because NCCL is to use it, so it is taken to have RDMA. */
    return add_pci_device(reader->topology, device, xml_attribute(pci, "busid"), id, true, reader->error);
}

static bool read_children(struct reader *reader, const struct element *parent, const struct device *place)
{
    for (const struct element *pci = parent->children; pci; pci = pci->next) {
        struct device below = *place;

        if (!streq(pci->name, "pci"))
            continue;
        if (!xml_child(pci, "pci")) {
            if (!read_device(reader, pci, below))
                return false;
            continue;
        }
        /* The file shows no host bridges, so a topmost switch counts as its own host bridge too. */
        for (int count = below.depth == 0 ? 2 : 1; count > 0 && below.depth < MAX_PCI_DEPTH; count--)
            below.bridges[below.depth++] = --reader->bridges;
        if (!read_children(reader, pci, &below))
            return false;
    }
    return true;
}

static bool read_cpu(struct reader *reader, const struct element *element, struct bitset *seen)
{
    const char *affinity = xml_attribute(element, "affinity");
    struct topology *topology = reader->topology;
    struct device place = {0};
    uint64_t numa = 0;

    if (*affinity && !bitset_parse_mask(affinity, &place.cpus))
        return FAIL(reader->error, "'%.40s' is not a mask of at most %d CPUs", affinity, MAX_CPUS);
    parse_number(xml_attribute(element, "numaid"), BITSET_SIZE - 1, &numa);
    for (size_t cpu = bitset_next(&place.cpus, 0); cpu != NONE; cpu = bitset_next(&place.cpus, cpu + 1)) {
        if (!bitset_has(seen, cpu))
            topology->cpus[topology->cpu_count++] =
                (struct cpu){(uint16_t)cpu, (uint16_t)cpu, (uint16_t)numa, (uint16_t)numa};
        bitset_add(seen, cpu);
    }
    /* With no affinity, the CPUs are looked up later by the NUMA node's number. */
    place.numa_hint = (uint16_t)numa;
    return read_children(reader, element, &place);
}

/* Bridges are numbered downwards, to stay clear of hwloc's when one topology corrects the other. */
bool read_nccl_xml(const struct element *root, struct topology *topology, struct error *error)
{
    struct reader reader = {.topology = topology, .error = error, .bridges = UINT16_MAX};
    struct bitset seen = {0};

    for (const struct element *element = root->children; element; element = element->next)
        if (streq(element->name, "cpu") && !read_cpu(&reader, element, &seen))
            return false;
    return true;
}
