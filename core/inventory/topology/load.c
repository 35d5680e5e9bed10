/* Loads a topology from the node or from a file of any format, and applies NCCL_TOPO_FILE to it. */
#include "core/inventory/topology/sources.h"

#include "core/spawn/session_env.h"
#include "core/util/os/file.h"
#include "core/util/os/task_files.h"
#include "core/util/string.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool read_snapshot(const char *bytes, size_t size, struct machine *machine, struct error *error)
{
    json_error_t cause;
    json_t *json = json_loadb(bytes, size, 0, &cause);

    if (!json && json_error_code(&cause) == json_error_premature_end_of_input)
        return FAIL(error, "it is truncated at line %d", cause.line);
    if (!json && json_error_code(&cause) == json_error_stack_overflow)
        return FAIL(error, "it is nested too deeply");
    if (!json)
        return FAIL(error, "line %d: %s", cause.line, cause.text);
    const json_t *of_capture = json_object_get(json, "snapshot");
    const bool read = snapshot_from_json(of_capture ? of_capture : json, machine, error);
    json_decref(json);
    return read;
}

static bool read_xml(const char *bytes, size_t size, struct machine *machine, struct error *error)
{
    struct arena arena = {0};
    const struct element *root = xml_parse(&arena, bytes, size, error);
    bool read = false;

    if (root && (streq(root->name, "topology") || streq(root->name, "root"))) {
        read = import_hwloc_xml(&arena, root, machine, error);
    } else if (root && streq(root->name, "system")) {
        read = read_nccl_xml(root, &machine->topology, error);
        machine->has_placeholder_cpus = read && add_missing_cpus(root, &machine->topology);
        read = read && finish_topology(&machine->topology, error);
        machine->cpus = topology_cpus(&machine->topology);
    } else if (root) {
        error_set(error, "it is XML with a <%.40s>, not an hwloc or NCCL topology", root->name);
    }
    show_all_gpus(&machine->topology, &machine->gpus);
    arena_free(&arena);
    return read;
}

bool machine_from_bytes(const char *bytes, size_t size, struct machine *machine, struct error *error)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    size_t start = size >= 3 && memcmp(bytes, byte_order_mark, 3) == 0 ? 3 : 0;

    while (start < size && bytes[start] && strchr(" \t\r\n", bytes[start]))
        start++;
    memset(machine, 0, sizeof *machine);
    if (start == size)
        return FAIL(error, "it is empty");
    if (bytes[start] == '{' || bytes[start] == '[')
        return read_snapshot(bytes + start, size - start, machine, error);
    return read_xml(bytes + start, size - start, machine, error);
}

/* The device files that a copy of /sys names are not this node's. */
static void ask_drivers(const char *root, const struct environment *job, struct topology *topology)
{
    identify_gpus(root, job, topology);
    for (size_t i = 0; *root && i < topology->gpu_count; i++)
        *topology->gpus[i].file = '\0';
}

static bool read_sysfs_copy(const char *root, struct machine *machine, struct error *error)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/sys/devices/system", root);
    if (access(path, F_OK) != 0)
        return FAIL(error, "it is a folder, but not a copy of /sys");
    setenv("HWLOC_FSROOT", root, 1);
    if (!read_with_hwloc(NULL, true, machine, error))
        return false;
    ask_drivers(root, &process_environment, &machine->topology);
    show_all_gpus(&machine->topology, &machine->gpus);
    return true;
}

static bool add_path_to_error(const char *path, struct error *error)
{
    return FAIL(error, "cannot read the topology %.300s: %.600s", path, error->text);
}

bool machine_from_path(const char *path, struct machine *machine, struct error *error)
{
    struct stat status;
    size_t size = 0;

    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return read_sysfs_copy(path, machine, error) || add_path_to_error(path, error);
    char *bytes = streq(path, "-") ? read_fd(STDIN_FILENO, MAX_TOPOLOGY_FILE, &size, error)
                                   : read_file(path, MAX_TOPOLOGY_FILE, &size, error);
    const bool read = bytes && machine_from_bytes(bytes, size, machine, error);
    free(bytes);
    return read || add_path_to_error(path, error);
}

/* NCCL lists all the functions of a NIC under function 0. */
static const struct device *find_override(const struct topology *nccl, const struct device *device)
{
    const struct device *found = NULL;

    for (size_t i = 0; *device->pci && i < nccl->gpu_count + nccl->nic_count; i++) {
        const struct device *listed = i < nccl->gpu_count ? &nccl->gpus[i] : &nccl->nics[i - nccl->gpu_count];

        if (streq(listed->pci, device->pci))
            return listed;
        if (strncmp(listed->pci, device->pci, strlen(device->pci) - 1) == 0)
            found = listed;
    }
    return found;
}

static bool correct_device(const struct topology *topology, struct device *device, const struct device *override,
                           bool takes_bridges)
{
    if (!override)
        return false;
    struct bitset cpus = override->cpus;
    for (size_t i = 0; bitset_count(&override->cpus) == 0 && i < topology->cpu_count; i++)
        if (topology->cpus[i].numa == override->numa_hint)
            bitset_add(&cpus, topology->cpus[i].number);
    if (bitset_count(&cpus) > 0)
        device->cpus = cpus;
    if (takes_bridges) {
        device->depth = override->depth;
        memcpy(device->bridges, override->bridges, sizeof device->bridges);
    }
    return true;
}

/* The file overrides where CPUs and devices are, but neither adds nor removes any. */
static void correct(struct topology *topology, const struct topology *nccl)
{
    bool lists_gpus = false;

    for (size_t i = 0; i < topology->cpu_count; i++)
        for (size_t j = 0; j < nccl->cpu_count; j++)
            if (topology->cpus[i].number == nccl->cpus[j].number)
                topology->cpus[i].numa = nccl->cpus[j].numa;
    for (struct device *gpu = topology->gpus; gpu < topology->gpus + topology->gpu_count; gpu++)
        lists_gpus |= correct_device(topology, gpu, find_override(nccl, gpu), true);
    /* AWS's file for p5 has only the NICs. NCCL adds the GPUs below the real switches, so the NICs must stay there. */
    for (struct device *nic = topology->nics; nic < topology->nics + topology->nic_count; nic++)
        correct_device(topology, nic, find_override(nccl, nic), lists_gpus);
}

bool machine_correct(struct machine *machine, const char *path, struct error *error)
{
    static const char *const default_path = "/var/run/nvidia-topologyd/virtualTopology.xml";
    struct arena arena = {0};
    size_t size = 0;

    if (is_empty(path) && access(task_file(path = default_path).text, F_OK) != 0)
        return true;
    char *bytes = read_file(task_file(path).text, MAX_TOPOLOGY_FILE, &size, error);
    const struct element *root = bytes ? xml_parse(&arena, bytes, size, error) : NULL;
    struct topology *nccl = ARENA_NEW(&arena, struct topology, 1);
    const bool read = root && (streq(root->name, "system") ? read_nccl_xml(root, nccl, error)
                                                           : FAIL(error, "NCCL_TOPO_FILE must name an NCCL topology"));
    if (read)
        correct(&machine->topology, nccl);
    free(bytes);
    arena_free(&arena);
    return read || add_path_to_error(path, error);
}

/* A site may give hwloc a file of the node itself, to save time. Partitions and device order are not in it. */
static bool has_these_gpus(const char *root, const struct topology *topology)
{
    char class[16];

    for (size_t i = 0; i < topology->gpu_count; i++)
        if (!read_value(class, sizeof class, "%s/sys/bus/pci/devices/%s/class", root, topology->gpus[i].pci) ||
            (!starts_with(class, "0x03") && !starts_with(class, "0x12")))
            return false;
    return topology->gpu_count > 0;
}

/* Only a launch is in a hurry. `check`, `plan` and `snapshot` always look at the devices. */
static bool discover(const struct environment *job, const char *root, bool devices, struct machine *machine,
                     struct error *error)
{
    const bool is_synthetic = getenv("HWLOC_SYNTHETIC");

    if (!devices && !is_synthetic && read_cpus_from_sysfs(root, machine))
        return true;
    if (devices && !is_synthetic && !*root && session_env_is_set(job) && !session_has_flag(job, "check"))
        return read_devices_with_cache(machine, error);
    return read_with_hwloc(NULL, devices, machine, error);
}

bool machine_from_node(const struct environment *job, const struct inventory *inventory, struct machine *machine,
                       struct error *error)
{
    const char *file = environment_get(job, "HWLOC_XMLFILE"), *root = getenv("HWLOC_FSROOT") ?: "";
    /* The walk over the PCI tree is the slow part, and a job without GPUs or a fabric does not need it. */
    const bool devices = job_may_have_gpus(job) || inventory->rdma.port_count > 0 || inventory->has_slingshot;

    if (is_empty(file))
        file = getenv("HWLOC_XMLFILE");
    if (!(is_empty(file) ? discover(job, root, devices, machine, error)
                         : machine_from_path(task_file(file).text, machine, error)))
        return false;
    if (devices && (is_empty(file) || has_these_gpus(root, &machine->topology)))
        ask_drivers(root, job, &machine->topology);

    find_visible_gpus(&machine->topology, openable_gpus(&machine->topology), job, &machine->gpus);
    return true;
}
