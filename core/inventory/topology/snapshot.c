/* docs/reference.md describes this format. Fields may be added; any other change needs a new version. */
#include "core/inventory/gpu/vendor.h"

#include "core/rpc/inventory_record.h"
#include "core/util/string.h"

#define SNAPSHOT_FORMAT "comm-tune snapshot"
enum { SNAPSHOT_VERSION = 1 };

static const char *kind_name(const struct device *device)
{
    static const char *const nics[DEVICE_KINDS] = {
        [DEVICE_INFINIBAND] = "infiniband", [DEVICE_SLINGSHOT] = "slingshot", [DEVICE_EFA] = "efa",
        [DEVICE_OMNI_PATH] = "omni-path",   [DEVICE_ROCE] = "roce",           [DEVICE_ETHERNET] = "ethernet"};

    return device->kind == DEVICE_GPU ? gpu_vendors[device->vendor]->name : nics[device->kind];
}

static json_t *devices_to_json(const struct device *devices, size_t count)
{
    json_t *list = json_array();

    for (const struct device *device = devices; device < devices + count; device++) {
        json_t *bridges = json_array();

        for (size_t i = 0; i < device->depth; i++)
            json_array_append_new(bridges, json_integer(device->bridges[i]));
        json_array_append_new(list, json_pack("{ss ss so sb sI ss so}", "kind", kind_name(device), "pci", device->pci,
                                              "name", json_text(device->name), "down", device->down, "link_mbs",
                                              (json_int_t)device->link_mbs, "cpus", bitset_format(&device->cpus).text,
                                              "bridges", bridges));
    }
    return list;
}

json_t *snapshot_to_json(const struct inventory *inventory, const struct machine *machine)
{
    const struct topology *topology = &machine->topology;
    json_t *cpus = json_array(), *visible = json_array();

    for (const struct cpu *cpu = topology->cpus; cpu < topology->cpus + topology->cpu_count; cpu++)
        json_array_append_new(cpus, json_pack("{si si si si}", "number", cpu->number, "core", cpu->core, "numa",
                                              cpu->numa, "package", cpu->package));
    for (size_t i = 0; i < machine->gpus.count; i++)
        json_array_append_new(visible, json_integer(machine->gpus.gpus[i]));
    return json_pack("{ss si ss so* s{so so so} ss so}", "format", SNAPSHOT_FORMAT, "version", SNAPSHOT_VERSION,
                     "release", COMM_TUNE_VERSION, "survey",
                     inventory ? record_to_json(inventory_fields, inventory) : NULL, "topology", "cpus", cpus, "gpus",
                     devices_to_json(topology->gpus, topology->gpu_count), "nics",
                     devices_to_json(topology->nics, topology->nic_count), "allowed_cpus",
                     bitset_format(&machine->cpus).text, "visible_gpus", visible);
}

static bool cpus_from_json(const json_t *list, struct topology *topology, struct error *error)
{
    if (json_array_size(list) > MAX_CPUS)
        return FAIL(error, "it has more than the limit of %d CPUs", MAX_CPUS);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *cpu = json_array_get(list, i);

        if (json_get_number(cpu, "number", UINT64_MAX) >= MAX_CPUS)
            return FAIL(error, "it has a CPU number past the limit of %d CPUs", MAX_CPUS);
        topology->cpus[topology->cpu_count++] = (struct cpu){
            (uint16_t)json_get_number(cpu, "number", MAX_CPUS - 1), (uint16_t)json_get_number(cpu, "core", UINT16_MAX),
            (uint16_t)json_get_number(cpu, "numa", BITSET_SIZE - 1),
            (uint16_t)json_get_number(cpu, "package", BITSET_SIZE - 1)};
    }
    return true;
}

static bool device_from_json(json_t *json, struct topology *topology, struct error *error)
{
    const char *kind = NULL, *pci = NULL, *name = NULL, *cpus = NULL;
    const json_t *bridges = json_object_get(json, "bridges");
    struct device device = {.down = json_get_flag(json, "down"),
                            .link_mbs = (uint32_t)json_get_number(json, "link_mbs", UINT32_MAX)};

    if (json_unpack(json, "{ss ss ss ss}", "kind", &kind, "pci", &pci, "name", &name, "cpus", &cpus) != 0 ||
        (*pci && !set_pci_address(&device, pci)) || !bitset_parse_list(cpus, &device.cpus))
        return FAIL(error, "a device lacks its kind, PCI address, name or CPUs");
    while (gpu_vendors[device.vendor] && !streq(kind, gpu_vendors[device.vendor]->name))
        device.vendor++;
    for (device.kind = gpu_vendors[device.vendor] ? DEVICE_GPU : DEVICE_INFINIBAND;
         device.kind < DEVICE_KINDS && !streq(kind, kind_name(&device));)
        device.kind++;
    if (device.kind == DEVICE_KINDS)
        return FAIL(error, "'%.40s' is not a known kind of device", kind);
    if (json_array_size(bridges) > MAX_PCI_DEPTH)
        return FAIL(error, "a device has more than the limit of %d bridges", MAX_PCI_DEPTH);
    string_copy(device.name, sizeof device.name, name);
    device.ordinal = device.kind == DEVICE_GPU ? (uint8_t)topology->gpu_count : 0;
    for (; device.depth < json_array_size(bridges); device.depth++)
        device.bridges[device.depth] = (uint16_t)json_to_number(json_array_get(bridges, device.depth), UINT16_MAX);
    return add_device(topology, &device, error);
}

static bool view_from_json(const json_t *json, struct machine *machine, struct error *error)
{
    const char *allowed = json_string_value(json_object_get(json, "allowed_cpus"));
    const json_t *visible = json_object_get(json, "visible_gpus");
    const struct bitset all = topology_cpus(&machine->topology);

    if (!allowed || !bitset_parse_list(allowed, &machine->cpus) || !bitset_intersects(&machine->cpus, &all))
        return FAIL(error, "\"allowed_cpus\" names none of its CPUs");
    if (json_array_size(visible) > MAX_GPUS)
        return FAIL(error, "\"visible_gpus\" has more than the limit of %d GPUs", MAX_GPUS);
    show_all_gpus(&machine->topology, &machine->gpus);
    machine->gpus.count = json_array_size(visible);
    for (size_t i = 0; i < machine->gpus.count; i++) {
        const uint64_t gpu = json_to_number(json_array_get(visible, i), UINT32_MAX);

        if (gpu >= machine->topology.gpu_count)
            return FAIL(error, "\"visible_gpus\" names a GPU that it does not have");
        machine->gpus.gpus[i] = (uint8_t)gpu;
    }
    return true;
}

bool snapshot_from_json(const json_t *json, struct machine *machine, struct error *error)
{
    const json_t *topology = json_object_get(json, "topology");

    if (!streq(json_string_value(json_object_get(json, "format")), SNAPSHOT_FORMAT))
        return FAIL(error, "it is JSON, but not a comm-tune snapshot");
    if (json_get_number(json, "version", UINT32_MAX) != SNAPSHOT_VERSION)
        return FAIL(error, "it is a snapshot of version %ju, and this release reads version %d",
                    (uintmax_t)json_get_number(json, "version", UINT32_MAX), SNAPSHOT_VERSION);
    const json_t *lists[] = {json_object_get(topology, "gpus"), json_object_get(topology, "nics")};
    bool read = cpus_from_json(json_object_get(topology, "cpus"), &machine->topology, error);
    for (size_t list = 0; list < COUNT_OF(lists); list++)
        for (size_t i = 0; read && i < json_array_size(lists[list]); i++)
            read = device_from_json(json_array_get(lists[list], i), &machine->topology, error);
    return read && finish_topology(&machine->topology, error) && view_from_json(json, machine, error);
}
