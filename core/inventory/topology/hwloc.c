/* Turns hwloc's tree of objects into a flat topology. */
#include "core/inventory/gpu/vendor.h"

#include "core/util/os/shared_library.h"

#include <hwloc.h>
#include <stdlib.h>
#include <string.h>

/* clang-format off */
#define HWLOC(X) \
    X(hwloc_bitmap_last) X(hwloc_bitmap_to_ith_ulong) X(hwloc_get_obj_by_depth) X(hwloc_topology_destroy) \
    X(hwloc_topology_get_allowed_cpuset) X(hwloc_topology_get_topology_cpuset) X(hwloc_topology_init) \
    X(hwloc_topology_load) X(hwloc_topology_set_cache_types_filter) X(hwloc_topology_set_flags) \
    X(hwloc_topology_set_io_types_filter) X(hwloc_topology_set_type_filter) X(hwloc_topology_set_xmlbuffer)
/* clang-format on */

LAZY_LIBRARY(load_api, api, "libhwloc.so.15", HWLOC)

bool load_hwloc(struct error *error)
{
    return load_api(error);
}

void prepare_discovery(const struct environment *job)
{
    static const char *const passed_on[] = {"HWLOC_SYNTHETIC", "HWLOC_FSROOT"};

    for (size_t i = 0; i < COUNT_OF(passed_on); i++) {
        const char *value = environment_get(job, passed_on[i]);

        if (!is_empty(value) && job != &process_environment)
            setenv(passed_on[i], value, 1);
    }
    /* Loading hwloc's plugins loads the GPU runtimes, and its x86 backend visits every CPU of the node. */
    setenv("HWLOC_PLUGINS_PATH", "/dev/null", 1);
    setenv("HWLOC_COMPONENTS", "-cuda,-nvml,-opencl,-rsmi,-levelzero,-gl,-x86", 1);
    setenv("HWLOC_HIDE_ERRORS", "2", 1);
}

struct reader {
    struct machine *machine;
    struct error *error;
    uint16_t cores, packages, bridges;
};

/* What an object inherits from its ancestors. */
struct ancestry {
    struct device device; /* its CPUs and bridges */
    struct cpu cpu;
    bool in_core, in_numa;
};

static struct bitset to_bitset(hwloc_const_bitmap_t bitmap)
{
    struct bitset set;

    for (unsigned i = 0; i < COUNT_OF(set.words); i++)
        set.words[i] = api.hwloc_bitmap_to_ith_ulong(bitmap, i);
    return set;
}

/* Returns whether it is an RDMA device. Format version 3 has other numbers for the types, and hwloc 2 keeps them. */
static bool read_os_device(hwloc_obj_t object, struct device *device)
{
    enum { V3_NETWORK = 16, V3_OPENFABRICS = 48 };
    const unsigned long type = object->attr->osdev.type;
    const char *port1 = hwloc_obj_get_info_by_name(object, "Port1State");
    const bool rdma =
        type == HWLOC_OBJ_OSDEV_OPENFABRICS || type == V3_OPENFABRICS || hwloc_obj_get_info_by_name(object, "NodeGUID");

    if (object->name && (rdma || ((type == HWLOC_OBJ_OSDEV_NETWORK || type == V3_NETWORK) && !*device->name)))
        string_copy(device->name, sizeof device->name, object->name);
    if (rdma)
        device->down = port1 && !streq(port1, "4") && !streq(hwloc_obj_get_info_by_name(object, "Port2State"), "4");
    for (const struct gpu_vendor *const *vendor = gpu_vendors; *vendor; vendor++) {
        const char *uuid = (*vendor)->uuid_info ? hwloc_obj_get_info_by_name(object, (*vendor)->uuid_info) : NULL;

        if (uuid)
            snprintf(device->name, sizeof device->name, "%s%s", (*vendor)->uuid_prefix ?: "", uuid);
    }
    return rdma;
}

static bool read_pci_device(struct reader *reader, hwloc_obj_t object, struct device device)
{
    const struct hwloc_pcidev_attr_s *pci = &object->attr->pcidev;
    char address[32];
    bool has_rdma = false;

    for (hwloc_obj_t child = object->io_first_child; child; child = child->next_sibling)
        has_rdma |= child->type == HWLOC_OBJ_OS_DEVICE && read_os_device(child, &device);
    device.link_mbs = pci->linkspeed > 0 && pci->linkspeed < 1e6 ? (uint32_t)(pci->linkspeed * 1000) : 0;
    snprintf(address, sizeof address, "%x:%x:%x.%x", pci->domain, pci->bus, pci->dev, pci->func);
    return add_pci_device(&reader->machine->topology, device,
                          hwloc_obj_get_info_by_name(object, FULL_ADDRESS_INFO) ?: address,
                          (struct pci_id){pci->class_id, pci->vendor_id, pci->device_id}, has_rdma, reader->error);
}

/* Adds the CPUs of an object that none of its children has: a PU's own, or all of them in a file without PUs. */
static void add_cpus(struct reader *reader, const struct ancestry *ancestry)
{
    struct machine *machine = reader->machine;
    const struct bitset *cpus = &ancestry->device.cpus;

    for (size_t cpu = bitset_next(cpus, 0); cpu != NONE; cpu = bitset_next(cpus, cpu + 1)) {
        if (!bitset_has(&machine->cpus, cpu))
            machine->topology.cpus[machine->topology.cpu_count++] =
                (struct cpu){(uint16_t)cpu, ancestry->in_core ? ancestry->cpu.core : reader->cores++,
                             ancestry->cpu.numa, ancestry->cpu.package};
        bitset_add(&machine->cpus, cpu);
    }
}

static bool read_object(struct reader *reader, hwloc_obj_t object, struct ancestry ancestry)
{
    if (object->cpuset)
        ancestry.device.cpus = to_bitset(object->cpuset);
    /* The first NUMA node of a CPU is its ordinary memory; later ones are HBM or CXL. */
    for (hwloc_obj_t node = object->memory_first_child; node && !ancestry.in_numa; node = node->memory_first_child)
        if ((ancestry.in_numa = node->type == HWLOC_OBJ_NUMANODE) && node->os_index < BITSET_SIZE)
            ancestry.cpu.numa = (uint16_t)node->os_index;
    if (object->type == HWLOC_OBJ_PACKAGE)
        ancestry.cpu.package = ++reader->packages % BITSET_SIZE;
    if (object->type == HWLOC_OBJ_CORE)
        ancestry.cpu.core = reader->cores++;
    ancestry.in_core |= object->type == HWLOC_OBJ_CORE;
    if (object->type == HWLOC_OBJ_BRIDGE && ancestry.device.depth == MAX_PCI_DEPTH)
        return FAIL(reader->error, "a device has more than the limit of %d bridges", MAX_PCI_DEPTH);
    if (object->type == HWLOC_OBJ_BRIDGE)
        ancestry.device.bridges[ancestry.device.depth++] = ++reader->bridges;
    bool read = object->type != HWLOC_OBJ_PCI_DEVICE || read_pci_device(reader, object, ancestry.device);
    for (hwloc_obj_t child = object->first_child; read && child; child = child->next_sibling)
        read = read_object(reader, child, ancestry);
    for (hwloc_obj_t child = object->io_first_child; read && child; child = child->next_sibling)
        read = read_object(reader, child, ancestry);
    add_cpus(reader, &ancestry);
    return read;
}

static bool load(hwloc_topology_t hwloc, const char *xml, bool devices, struct error *error)
{
    unsigned long flags = HWLOC_TOPOLOGY_FLAG_WHOLE_SYSTEM;

#if HWLOC_API_VERSION >= 0x20800
    flags |= HWLOC_TOPOLOGY_FLAG_NO_DISTANCES | HWLOC_TOPOLOGY_FLAG_NO_MEMATTRS | HWLOC_TOPOLOGY_FLAG_NO_CPUKINDS;
#endif
    api.hwloc_topology_set_flags(hwloc, flags);
    if (devices)
        api.hwloc_topology_set_io_types_filter(hwloc,
                                               xml ? HWLOC_TYPE_FILTER_KEEP_ALL : HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
    if (!xml) {
        /* Caches are slow to discover. A device that is local to one gets a group in its place. */
        api.hwloc_topology_set_cache_types_filter(hwloc, HWLOC_TYPE_FILTER_KEEP_NONE);
        api.hwloc_topology_set_type_filter(hwloc, HWLOC_OBJ_L3CACHE, HWLOC_TYPE_FILTER_KEEP_STRUCTURE);
    } else if (api.hwloc_topology_set_xmlbuffer(hwloc, xml, (int)strlen(xml) + 1) != 0) {
        return FAIL_CALL(error, "hwloc_topology_set_xmlbuffer");
    }
    if (api.hwloc_topology_load(hwloc) != 0)
        return FAIL_CALL(error, "hwloc_topology_load");
    return api.hwloc_bitmap_last(api.hwloc_topology_get_topology_cpuset(hwloc)) < MAX_CPUS ||
           FAIL(error, "it has a CPU number past the limit of %d CPUs", MAX_CPUS);
}

bool read_with_hwloc(const char *xml, bool devices, struct machine *machine, struct error *error)
{
    struct reader reader = {.machine = machine, .error = error};
    hwloc_topology_t hwloc = NULL;

    memset(machine, 0, sizeof *machine);
    if (!load_hwloc(error))
        return false;
    if (api.hwloc_topology_init(&hwloc) != 0)
        return FAIL_CALL(error, "hwloc_topology_init");
    const bool read = load(hwloc, xml, devices, error) &&
                      read_object(&reader, api.hwloc_get_obj_by_depth(hwloc, 0, 0), (struct ancestry){0}) &&
                      finish_topology(&machine->topology, error);
    const struct bitset allowed = read ? to_bitset(api.hwloc_topology_get_allowed_cpuset(hwloc)) : machine->cpus;
    if (bitset_intersects(&allowed, &machine->cpus))
        bitset_and(&machine->cpus, &allowed);
    show_all_gpus(&machine->topology, &machine->gpus);
    api.hwloc_topology_destroy(hwloc);
    return read;
}
