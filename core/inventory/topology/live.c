/* This node's topology. hwloc finds it and writes it out, so that a live node and a file take the same path. */
#include "core/inventory/topology/sources.h"

#include "core/inventory/folder.h"
#include "core/util/string.h"

#include <errno.h>
#include <hwloc.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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

static void configure(hwloc_topology_t hwloc, bool devices)
{
    unsigned long flags = HWLOC_TOPOLOGY_FLAG_WHOLE_SYSTEM;

#if HWLOC_API_VERSION >= 0x20800
    flags |= HWLOC_TOPOLOGY_FLAG_NO_DISTANCES | HWLOC_TOPOLOGY_FLAG_NO_MEMATTRS | HWLOC_TOPOLOGY_FLAG_NO_CPUKINDS;
#endif
    hwloc_topology_set_flags(hwloc, flags);
    /* A device that is local to a cache gets a group in its place. */
    hwloc_topology_set_cache_types_filter(hwloc, HWLOC_TYPE_FILTER_KEEP_NONE);
    hwloc_topology_set_type_filter(hwloc, HWLOC_OBJ_L3CACHE, HWLOC_TYPE_FILTER_KEEP_STRUCTURE);
    if (devices)
        hwloc_topology_set_io_types_filter(hwloc, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
}

bool discover(const char *root, bool devices, struct machine *machine, struct error *error)
{
    struct arena arena = {0};
    hwloc_topology_t hwloc = NULL;
    char *xml = NULL;
    int size = 0;

    const bool usable = !root || access(arena_format(&arena, "%s/sys/devices/system", root), F_OK) == 0;
    arena_free(&arena);
    if (!usable)
        return FAIL(error, "it is a folder, and holds no copy of /sys");
    if (root)
        setenv("HWLOC_FSROOT", root, 1);
    if (hwloc_topology_init(&hwloc) != 0)
        return FAIL(error, "hwloc cannot start: %s", strerror(errno));
    configure(hwloc, devices);

    bool found = hwloc_topology_load(hwloc) == 0 && hwloc_topology_export_xmlbuffer(hwloc, &xml, &size, 0) == 0;
    if (found) {
        found = machine_from_bytes(xml, strnlen(xml, (size_t)size), machine, error);
        hwloc_free_xmlbuffer(hwloc, xml);
    } else {
        error_set(error, "hwloc cannot read this node's topology: %s", strerror(errno));
    }
    hwloc_topology_destroy(hwloc);
    return found;
}

/* The walk over the PCI tree is the slow part, and tells a job without GPUs or a fabric nothing. */
static bool needs_devices(const struct environment *job, const struct inventory *inventory)
{
    return job_may_have_gpus(job) || inventory->rdma.port_count > 0 || inventory->has_slingshot;
}

bool machine_from_node(const struct environment *job, const struct inventory *inventory, struct machine *machine,
                       struct error *error)
{
    const char *file = environment_get(job, "HWLOC_XMLFILE"), *root = getenv("HWLOC_FSROOT");
    const bool devices = needs_devices(job, inventory);

    if (is_empty(file))
        file = getenv("HWLOC_XMLFILE");
    if (!(is_empty(file) ? discover(NULL, devices, machine, error) : machine_from_path(file, machine, error)))
        return false;
    if (devices && is_empty(file))
        identify_gpus(root ? root : "", job, &machine->topology);
    if (!machine_correct(machine, inventory_value(inventory, "NCCL_TOPO_FILE"), error))
        return false;
    find_visible_gpus(&machine->topology, openable_gpus(&machine->topology), job, &machine->gpus);
    return true;
}
