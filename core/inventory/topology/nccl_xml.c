/* Reads NCCL_TOPO_FILE. It has no cores or sockets, so each CPU counts as a core and each NUMA node as a socket. */
#include "core/inventory/topology/sources.h"

#include "core/util/string.h"

#include <stdlib.h>

/* A NIC has a <net> for each port or function. "a+b" names two that NCCL has merged. */
static bool add_nets(const struct element *nic, struct device device, struct topology *topology, struct error *error)
{
    const size_t first = topology->nic_count;

    for (const struct element *net = nic->children; net; net = net->next) {
        /* Outside the PCI tree, a socket interface is a virtual one. Its port is 0. */
        const bool is_wanted = streq(net->name, "net") && (*device.pci || !streq(xml_attribute(net, "port"), "0"));

        for (const char *names = xml_attribute(net, "name");
             is_wanted && list_next(&names, "+", device.name, sizeof device.name);) {
            bool is_new = true;

            for (size_t i = first; i < topology->nic_count; i++)
                is_new &= !streq(topology->nics[i].name, device.name);
            if (is_new && !add_device(topology, &device, error))
                return false;
        }
    }
    return true;
}

static bool read_device(const struct element *pci, struct device device, struct topology *topology, struct error *error)
{
    const struct element *gpu = xml_child(pci, "gpu"), *nic = xml_child(pci, "nic");
    const size_t first = topology->nic_count;
    struct pci_id id = {
        .class = (uint16_t)(strtoul(xml_attribute(pci, "class"), NULL, 16) >> 8),
        .vendor = (uint16_t)strtoul(xml_attribute(pci, "vendor"), NULL, 16),
        .device = (uint16_t)strtoul(xml_attribute(pci, "device"), NULL, 16),
    };

    if (gpu && classify_device(id, true, &device.vendor) != DEVICE_GPU)
        id = (struct pci_id){.class = CLASS_3D};
    /* Only RCCL writes "gcn", and ROCm does not number GPUs by PCI address. */
    if (gpu && *xml_attribute(gpu, "gcn")) {
        id = (struct pci_id){.class = CLASS_ACCELERATOR};
        device.ordinal = (uint8_t)strtoul(xml_attribute(gpu, "dev"), NULL, 10);
    }
    /* NCCL looks a missing class up in sysfs. Such a device is of no use, but can still correct a location. */
    device.down = id.class == 0 && !nic;
    if (id.class == 0)
        id.class = CLASS_ETHERNET;
    /* The file lists a NIC because NCCL is to use it, so it is taken to have RDMA. */
    if (!add_pci_device(topology, device, xml_attribute(pci, "busid"), id, !device.down, error))
        return false;
    if (!nic || topology->nic_count == first || !*xml_attribute(xml_child(nic, "net"), "name"))
        return true;
    return add_nets(nic, topology->nics[--topology->nic_count], topology, error);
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
        if (streq(child->name, "pci") ? !read_pci(child, place, bridges, topology, error)
                                      : streq(child->name, "nic") && !add_nets(child, place, topology, error))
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

/* A dump from an NVLink domain, such as a GB200 NVL72, has the CPUs of all its hosts. Only the first host counts. */
static bool is_own_cpu(const struct element *first, const struct element *element)
{
    return streq(element->name, "cpu") && streq(xml_attribute(element, "host_hash"), xml_attribute(first, "host_hash"));
}

/* Azure's older files give every NUMA node the same mask. Their NUMA numbers are right, and the masks are not. */
static bool has_distinct_masks(const struct element *first)
{
    struct bitset seen = {0}, numas = {0}, cpus;

    for (const struct element *cpu = first; cpu; cpu = cpu->next) {
        if (!is_own_cpu(first, cpu) || numa_hint_of(cpu) == NO_NUMA_HINT || bitset_has(&numas, numa_hint_of(cpu)) ||
            !bitset_parse_mask(xml_attribute(cpu, "affinity"), &cpus))
            continue;
        if (bitset_intersects(&seen, &cpus))
            return false;
        bitset_or(&seen, &cpus);
        bitset_add(&numas, numa_hint_of(cpu));
    }
    return true;
}

static void add_cpus(struct topology *topology, const struct bitset *cpus, uint16_t numa)
{
    const struct bitset known = topology_cpus(topology);

    for (size_t cpu = bitset_next(cpus, 0); cpu != NONE; cpu = bitset_next(cpus, cpu + 1))
        if (!bitset_has(&known, cpu))
            topology->cpus[topology->cpu_count++] = (struct cpu){(uint16_t)cpu, (uint16_t)cpu, numa, numa};
}

bool read_nccl_xml(const struct element *root, struct topology *topology, struct error *error)
{
    const struct element *first = xml_child(root, "cpu");
    const bool has_masks = has_distinct_masks(first);
    uint16_t bridges = UINT16_MAX;

    for (const struct element *cpu = first; cpu; cpu = cpu->next) {
        const char *affinity = has_masks ? xml_attribute(cpu, "affinity") : "";
        struct device place = {.kind = DEVICE_INFINIBAND, .numa_hint = numa_hint_of(cpu)};

        if (!is_own_cpu(first, cpu))
            continue;
        if (*affinity && !bitset_parse_mask(affinity, &place.cpus))
            return FAIL(error, "'%.40s' is not a mask of at most %d CPUs", affinity, MAX_CPUS);
        if (place.numa_hint != NO_NUMA_HINT)
            add_cpus(topology, &place.cpus, place.numa_hint);
        if (!read_pci(cpu, place, &bridges, topology, error))
            return false;
    }
    return true;
}

static void give_placeholder_cpus(struct topology *topology, uint16_t numa)
{
    const struct bitset taken = topology_cpus(topology);
    struct bitset cpus = {0};
    size_t wanted = 0;

    for (size_t i = 0; i < topology->gpu_count; i++)
        wanted += topology->gpus[i].numa_hint == numa;
    for (uint16_t cpu = 0; cpu < MAX_CPUS && bitset_count(&cpus) < LARGER(wanted, 1); cpu++)
        if (!bitset_has(&taken, cpu))
            bitset_add(&cpus, cpu);
    add_cpus(topology, &cpus, numa == NO_NUMA_HINT ? 0 : numa);
    for (size_t i = 0; i < topology->gpu_count + topology->nic_count; i++) {
        struct device *device = i < topology->gpu_count ? &topology->gpus[i] : &topology->nics[i - topology->gpu_count];

        if (device->numa_hint == numa && bitset_count(&device->cpus) == 0)
            device->cpus = cpus;
    }
}

bool add_missing_cpus(const struct element *root, struct topology *topology)
{
    const struct element *first = xml_child(root, "cpu");
    const bool has_masks = has_distinct_masks(first);
    bool has_placeholders = false;

    for (const struct element *cpu = first; cpu && topology->cpu_count < MAX_CPUS; cpu = cpu->next) {
        struct bitset cpus;

        if (!is_own_cpu(first, cpu))
            continue;
        if (has_masks && *xml_attribute(cpu, "affinity") && bitset_parse_mask(xml_attribute(cpu, "affinity"), &cpus)) {
            add_cpus(topology, &cpus, 0);
        } else {
            give_placeholder_cpus(topology, numa_hint_of(cpu));
            has_placeholders = true;
        }
    }
    return has_placeholders;
}
