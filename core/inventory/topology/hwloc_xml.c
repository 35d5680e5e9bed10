/* Reads hwloc's XML of any version. hwloc's own importer can abort on a damaged file, and knows no newer version. */
#include "core/inventory/topology/sources.h"

#include "core/util/string.h"

#include <stdlib.h>
#include <string.h>

struct reader {
    struct topology *topology;
    struct error *error;
    struct bitset seen;
    uint16_t numa_of[MAX_CPUS];
    struct bitset in_numa;
    uint16_t cores, packages, bridges;
};

/* What an object inherits from those around it. */
struct context {
    struct device place; /* its CPUs and bridges */
    uint16_t package, core;
    bool in_core;
};

static const char *info(const struct element *object, const char *name)
{
    for (const struct element *child = object->children; child; child = child->next)
        if (streq(child->name, "info") && streq(xml_attribute(child, "name"), name))
            return xml_attribute(child, "value");
    return NULL;
}

static bool all_ports_down(const struct element *object)
{
    const char *first = info(object, "Port1State"), *second = info(object, "Port2State");

    return first && !streq(first, "4") && !streq(second, "4");
}

/* Versions 1 and 2 number the kinds of device, and version 3 gives each a bit. */
static bool read_os_devices(const struct element *object, struct device *device)
{
    bool has_rdma = false;

    for (const struct element *child = object->children; child; child = child->next) {
        const char *type = xml_attribute(child, "osdev_type"), *name = xml_attribute(child, "name");

        if (streq(type, "3") || streq(type, "48") || info(child, "NodeGUID")) {
            has_rdma = true;
            string_copy(device->name, sizeof device->name, name);
            device->down = all_ports_down(child);
        } else if (info(child, "NVIDIAUUID")) {
            string_copy(device->name, sizeof device->name, info(child, "NVIDIAUUID"));
        } else if (info(child, "AMDUUID")) {
            string_append(device->name, sizeof device->name, "GPU-%s", info(child, "AMDUUID"));
        } else if ((streq(type, "2") || streq(type, "16")) && !*device->name) {
            string_copy(device->name, sizeof device->name, name);
        }
    }
    return has_rdma;
}

/* The type reads "0302 [10de:2335] [10de:18be] a1". */
static bool read_pci_device(struct reader *reader, const struct element *object, const struct context *context)
{
    const char *type = xml_attribute(object, "pci_type"), *ids = strchr(type, '[');
    const double gbs = strtod(xml_attribute(object, "pci_link_speed"), NULL);
    struct device device = context->place;
    struct pci_id id = {.class = (uint16_t)strtoul(type, NULL, 16)};

    if (ids && strchr(ids, ':')) {
        id.vendor = (uint16_t)strtoul(ids + 1, NULL, 16);
        id.device = (uint16_t)strtoul(strchr(ids, ':') + 1, NULL, 16);
    }
    device.kind = classify_device(id, read_os_devices(object, &device));
    device.link_mbs = gbs > 0 && gbs < 1e6 ? (uint32_t)(gbs * 1000) : 0;
    if (device.kind == DEVICE_KINDS)
        return true;
    if (!set_pci_address(&device, xml_attribute(object, "pci_busid")))
        return FAIL(reader->error, "'%.40s' is no PCI address", xml_attribute(object, "pci_busid"));
    return add_device(reader->topology, &device, reader->error);
}

/* The first NUMA node of a CPU is its ordinary memory; later ones are HBM or CXL. */
static void read_numa_node(struct reader *reader, const struct element *object, const struct bitset *cpus)
{
    uint64_t number = 0;

    parse_number(xml_attribute(object, "os_index"), BITSET_SIZE - 1, &number);
    for (size_t cpu = bitset_next(cpus, 0); cpu != NONE; cpu = bitset_next(cpus, cpu + 1)) {
        if (!bitset_has(&reader->in_numa, cpu))
            reader->numa_of[cpu] = (uint16_t)number;
        bitset_add(&reader->in_numa, cpu);
    }
}

/* The CPUs of an object that none of its children has: a PU's own, or all of them in a file that was cut down. */
static void add_cpus(struct reader *reader, const struct context *context)
{
    const struct bitset *cpus = &context->place.cpus;
    struct topology *topology = reader->topology;

    for (size_t cpu = bitset_next(cpus, 0); cpu != NONE; cpu = bitset_next(cpus, cpu + 1)) {
        if (bitset_has(&reader->seen, cpu))
            continue;
        bitset_add(&reader->seen, cpu);
        topology->cpus[topology->cpu_count++] =
            (struct cpu){(uint16_t)cpu, context->in_core ? context->core : reader->cores++, 0, context->package};
    }
}

static bool read_object(struct reader *reader, const struct element *object, struct context context)
{
    const char *type = xml_attribute(object, "type"), *cpuset = xml_attribute(object, "cpuset");
    const bool is_memory = streq(type, "NUMANode") || streq(type, "MemCache");

    if (*cpuset && !bitset_parse_mask(cpuset, &context.place.cpus))
        return FAIL(reader->error, "'%.40s' is no set of at most %d CPUs", cpuset, MAX_CPUS);
    if (streq(type, "Package") || streq(type, "Socket"))
        context.package = ++reader->packages % BITSET_SIZE;
    if (streq(type, "Core")) {
        context.core = reader->cores++;
        context.in_core = true;
    }
    if (streq(type, "NUMANode") && *cpuset)
        read_numa_node(reader, object, &context.place.cpus);
    if (streq(type, "Bridge") && context.place.depth < MAX_PCI_DEPTH)
        context.place.bridges[context.place.depth++] = ++reader->bridges;
    if (streq(type, "PCIDev") && !read_pci_device(reader, object, &context))
        return false;

    for (const struct element *child = object->children; child; child = child->next)
        if (streq(child->name, "object") && !read_object(reader, child, context))
            return false;
    if (*cpuset && !is_memory)
        add_cpus(reader, &context);
    return true;
}

bool read_hwloc_xml(const struct element *root, struct machine *machine, struct error *error)
{
    struct topology *topology = &machine->topology;
    struct reader reader = {.topology = topology, .error = error};
    const struct element *top = root->children;
    struct bitset allowed;

    while (top && !streq(top->name, "object"))
        top = top->next;
    if (top && !read_object(&reader, top, (struct context){0}))
        return false;
    for (size_t i = 0; i < topology->cpu_count; i++)
        topology->cpus[i].numa = reader.numa_of[topology->cpus[i].number];
    machine->cpus = reader.seen;
    if (top && bitset_parse_mask(xml_attribute(top, "allowed_cpuset"), &allowed) &&
        bitset_meets(&allowed, &reader.seen))
        bitset_keep(&machine->cpus, &allowed);
    return finish_topology(topology, error);
}
