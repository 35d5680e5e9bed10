/* Reads NCCL_TOPO_FILE. It has no cores or sockets, so each CPU counts as a core and each NUMA node as a socket. */
#include "core/inventory/topology/sources.h"

#include "core/util/string.h"

#include <stdlib.h>

static bool read_device(const struct element *pci, struct device device, struct topology *topology, struct error *error)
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
    return add_pci_device(topology, device, xml_attribute(pci, "busid"), id, true, error);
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

bool read_nccl_xml(const struct element *root, struct topology *topology, struct error *error)
{
    uint16_t bridges = UINT16_MAX;
    struct bitset seen = {0};

    for (const struct element *element = root->children; element; element = element->next) {
        const char *affinity = xml_attribute(element, "affinity");
        struct device place = {0};
        uint64_t number = 0;

        if (!streq(element->name, "cpu"))
            continue;
        if (*affinity && !bitset_parse_mask(affinity, &place.cpus))
            return FAIL(error, "'%.40s' is not a mask of at most %d CPUs", affinity, MAX_CPUS);
        parse_number(xml_attribute(element, "numaid"), BITSET_SIZE - 1, &number);
        const uint16_t numa = place.numa_hint = (uint16_t)number;
        for (size_t cpu = bitset_next(&place.cpus, 0); cpu != NONE; cpu = bitset_next(&place.cpus, cpu + 1))
            if (!bitset_has(&seen, cpu))
                topology->cpus[topology->cpu_count++] = (struct cpu){(uint16_t)cpu, (uint16_t)cpu, numa, numa};
        bitset_join(&seen, &place.cpus);
        if (!read_pci(element, place, &bridges, topology, error))
            return false;
    }
    return true;
}
