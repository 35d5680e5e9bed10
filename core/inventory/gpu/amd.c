/* ROCm numbers GPUs as the kernel's KFD topology does. There, each partition of an MI300 is a device of its own. */
#include "core/inventory/gpu/vendor.h"

#include "core/util/os/file.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define KFD_NODES "%s/sys/class/kfd/kfd/topology/nodes"

/* The two ATI chips are the VGA controllers of older servers. */
static bool matches(struct pci_id id)
{
    enum { VENDOR_AMD = 0x1002, ATI_RAGE_XL = 0x4752, ATI_ES1000 = 0x515e };

    return id.vendor == VENDOR_AMD ? id.device != ATI_RAGE_XL && id.device != ATI_ES1000
                                   : id.vendor == 0 && id.class != CLASS_VGA;
}

/* A PCI function, or one of its partitions. */
struct render_device {
    struct device device;
    uint32_t minor; /* of /dev/dri/renderD*; 0 where unknown */
};

struct render_devices {
    struct render_device items[MAX_GPUS];
    size_t count;
};

static int compare_minors(const void *left, const void *right)
{
    const struct render_device *a = left, *b = right;

    return (a->minor > b->minor) - (a->minor < b->minor);
}

/* The functions that the driver has taken, in the order in which it took them. */
static void find_functions(struct arena *arena, const char *root, const struct topology *topology,
                           struct render_devices *functions)
{
    for (const struct device *gpu = topology->gpus; gpu < topology->gpus + topology->gpu_count; gpu++) {
        const struct strings files = list_folder(arena, "%s/sys/bus/pci/devices/%s/drm", root, gpu->pci);
        uint64_t minor = 0;

        for (size_t i = 0; minor == 0 && i < files.count; i++)
            if (starts_with(files.items[i], "renderD"))
                parse_number(files.items[i] + strlen("renderD"), UINT16_MAX, &minor);
        if (minor > 0)
            functions->items[functions->count++] = (struct render_device){*gpu, (uint32_t)minor};
    }
    qsort(functions->items, functions->count, sizeof *functions->items, compare_minors);
}

/* The file has one "name number" a line. A missing property counts as 0. */
static uint64_t property(const char *properties, const char *name)
{
    char line[128];

    while (list_next(&properties, "\n", line, sizeof line))
        if (starts_with(line, name) && line[strlen(name)] == ' ')
            return strtoull(line + strlen(name), NULL, 10);
    return 0;
}

/* The driver adds a partition's number to the function in location_id, so that function need not exist. */
static struct device locate(const struct topology *topology, const char *properties)
{
    const uint64_t location = property(properties, "location_id");
    const unsigned functions[] = {location & 7, 0};
    struct device device = {0};

    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        snprintf(device.pci, sizeof device.pci, "%04x:%02x:%02x.%x", (uint32_t)property(properties, "domain"),
                 (uint8_t)(location >> 8), (uint8_t)location >> 3, functions[i]);
        if (find_gpu_at(topology, device.pci) != NONE)
            return topology->gpus[find_gpu_at(topology, device.pci)];
    }
    return device;
}

/* A node that the device cgroup denies cannot be read. It is a GPU, and is listed without an address. */
static void read_kfd_nodes(struct arena *arena, const char *root, const struct topology *topology,
                           struct render_devices *nodes)
{
    const struct strings names = list_folder(arena, KFD_NODES, root);
    char properties[4096];

    for (size_t i = 0; i < names.count && nodes->count < MAX_GPUS; i++) {
        struct render_device node = {0};

        if (read_value(properties, sizeof properties, KFD_NODES "/%s/properties", root, names.items[i])) {
            if (property(properties, "simd_count") == 0)
                continue;
            node = (struct render_device){locate(topology, properties),
                                          (uint16_t)property(properties, "drm_render_minor")};
            if (property(properties, "unique_id") != 0)
                snprintf(node.device.name, sizeof node.device.name, "%s%016" PRIx64, gpu_amd.uuid_prefix,
                         property(properties, "unique_id"));
        }
        nodes->items[nodes->count++] = node;
    }
}

/* Nodes and minors are both assigned in the driver's order. That locates the denied nodes, if it fits the others. */
static void infer_denied_nodes(const struct render_devices *functions, struct render_devices *nodes)
{
    if (functions->count == 0 || nodes->count % functions->count != 0)
        return;
    const size_t partitions = nodes->count / functions->count;
    for (size_t i = 0; i < nodes->count; i++)
        if (nodes->items[i].minor && nodes->items[i].minor != functions->items[i / partitions].minor + i % partitions)
            return;
    for (size_t i = 0; i < nodes->count; i++) {
        if (*nodes->items[i].device.pci)
            continue;
        nodes->items[i] = functions->items[i / partitions];
        nodes->items[i].minor += (uint32_t)(i % partitions);
    }
}

static void enumerate(struct arena *arena, const char *root, const struct environment *job, struct topology *topology)
{
    struct error ignored;

    (void)job;
    if (topology->gpu_count > 0 && gpu_vendors[topology->gpus[0].vendor] != &gpu_amd)
        return;
    struct render_devices *functions = ARENA_NEW(arena, struct render_devices, 1);
    struct render_devices *nodes = ARENA_NEW(arena, struct render_devices, 1);
    find_functions(arena, root, topology, functions);
    read_kfd_nodes(arena, root, topology, nodes);
    infer_denied_nodes(functions, nodes);

    const struct render_devices *found = nodes->count > 0 ? nodes : functions;
    if (found->count > 0)
        topology->gpu_count = 0;
    for (size_t i = 0; i < found->count; i++) {
        struct device gpu = found->items[i].device;

        gpu.ordinal = (uint8_t)i;
        if (found->items[i].minor)
            snprintf(gpu.file, sizeof gpu.file, "/dev/dri/renderD%u", found->items[i].minor);
        add_pci_device(topology, gpu, *gpu.pci ? gpu.pci : "0:0:0.0", (struct pci_id){.class = CLASS_ACCELERATOR},
                       false, &ignored);
    }
    finish_topology(topology, &ignored);
}

static void read_health(struct arena *arena, const char *root, const struct topology *topology, struct host *host)
{
    char text[128];

    if (!host->driver_version && read_value(text, sizeof text, "%s/sys/module/amdgpu/version", root))
        host->driver_version = arena_copy(arena, text);
    if (!host->gpu_model && topology->gpu_count > 0 &&
        read_value(text, sizeof text, "%s/sys/bus/pci/devices/%s/product_name", root, topology->gpus[0].pci))
        host->gpu_model = arena_copy(arena, text);
}

const struct gpu_vendor gpu_amd = {
    .name = "amd",
    .uuid_info = "AMDUUID",
    .uuid_prefix = "GPU-",
    .variables = {.visible = "ROCR_VISIBLE_DEVICES",
                  .nested = "HIP_VISIBLE_DEVICES",
                  .aliases = {"CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"},
                  .order = "CUDA_DEVICE_ORDER"},
    .matches = matches,
    .enumerate = enumerate,
    .read_health = read_health,
};
