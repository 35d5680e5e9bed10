/* UUIDs and device files, from the drivers' own files. NVML is slow to start, and is the last resort. */
#include "core/inventory/topology/sources.h"

#include "core/inventory/folder.h"
#include "core/inventory/gpu/nvml.h"
#include "core/util/os/file.h"
#include "core/util/string.h"

#include <stdio.h>
#include <string.h>

static struct device *find_or_add(struct topology *topology, const char *pci)
{
    struct device gpu = {.kind = DEVICE_NVIDIA_GPU};
    struct error ignored;

    if (!set_pci_address(&gpu, pci))
        return NULL;
    for (size_t i = 0; i < topology->gpu_count; i++)
        if (streq(topology->gpus[i].pci, gpu.pci))
            return &topology->gpus[i];
    /* A sandbox may hide the PCI tree. */
    return add_device(topology, &gpu, &ignored) ? &topology->gpus[topology->gpu_count - 1] : NULL;
}

static bool find_line(const char *text, const char *key, char *value, size_t size)
{
    const char *line = strstr(text, key);

    line = line ? line + strlen(key) : NULL;
    return list_next(&line, " \t\n", value, size);
}

static void read_nvidia_driver(struct arena *arena, const char *root, struct topology *topology)
{
    const struct strings gpus = list_folder(arena, "%s/proc/driver/nvidia/gpus", root);
    char text[2048], value[MAX_GPU_ID];

    for (size_t i = 0; i < gpus.count; i++) {
        struct device *gpu = find_or_add(topology, gpus.items[i]);

        if (!gpu || !read_value(text, sizeof text, "%s/proc/driver/nvidia/gpus/%s/information", root, gpus.items[i]))
            continue;
        if (find_line(text, "GPU UUID:", value, sizeof value) && !strchr(value, '?'))
            string_copy(gpu->name, sizeof gpu->name, value);
        if (!*root && find_line(text, "Device Minor:", value, sizeof value))
            snprintf(gpu->file, sizeof gpu->file, "/dev/nvidia%.8s", value);
    }
    /* A GPU that the driver does not have, such as one passed to a guest, gets no device index. */
    for (size_t i = 0; gpus.count > 0 && !*root && i < topology->gpu_count; i++)
        if (!*topology->gpus[i].file &&
            !read_value(text, sizeof text, "/proc/driver/nvidia/gpus/%s/information", topology->gpus[i].pci))
            string_copy(topology->gpus[i].file, sizeof topology->gpus[i].file, "/dev/nvidia-none");
}

static void read_amd_driver(struct arena *arena, const char *root, struct device *gpu)
{
    const struct strings nodes = list_folder(arena, "%s/sys/bus/pci/devices/%s/drm", root, gpu->pci);
    char id[32];

    for (size_t i = 0; !*root && i < nodes.count; i++)
        if (starts_with(nodes.items[i], "renderD"))
            snprintf(gpu->file, sizeof gpu->file, "/dev/dri/%.20s", nodes.items[i]);
    if (read_value(id, sizeof id, "%s/sys/bus/pci/devices/%s/unique_id", root, gpu->pci))
        snprintf(gpu->name, sizeof gpu->name, "GPU-%s", id);
}

static void ask_nvml_for_gpus(struct topology *topology)
{
    char pci[NVML_PCI_SIZE];

    /* A cgroup can deny one GPU and allow the next. */
    for (unsigned index = 0; index < MAX_GPUS; index++)
        if (nvml_pci_of_index(index, pci))
            find_or_add(topology, pci);
}

static void ask_nvml_for_ids(const char *list, struct topology *topology)
{
    struct gpu_alias alias;
    struct device found;
    char pci[NVML_PCI_SIZE];

    while (topology->alias_count < MAX_GPU_ALIASES && list_next(&list, ", ", alias.id, sizeof alias.id)) {
        if ((!starts_with(alias.id, "MIG-") && !starts_with(alias.id, "GPU-")) ||
            find_gpu_by_id(topology, alias.id) != NONE || !nvml_pci_of_id(alias.id, pci) ||
            !set_pci_address(&found, pci))
            continue;
        for (alias.gpu = 0; alias.gpu < topology->gpu_count && !streq(topology->gpus[alias.gpu].pci, found.pci);)
            alias.gpu++;
        if (alias.gpu < topology->gpu_count)
            topology->aliases[topology->alias_count++] = alias;
    }
}

void identify_gpus(const char *root, const struct environment *job, struct topology *topology)
{
    struct arena arena = {0};
    struct error ignored;

    read_nvidia_driver(&arena, root, topology);
    if (topology->gpu_count == 0 && job_may_have_gpus(job) && nvml_driver_is_present())
        ask_nvml_for_gpus(topology);
    finish_topology(topology, &ignored);
    for (size_t i = 0; i < topology->gpu_count; i++)
        if (topology->gpus[i].kind == DEVICE_AMD_GPU)
            read_amd_driver(&arena, root, &topology->gpus[i]);
    ask_nvml_for_ids(environment_get(job, "CUDA_VISIBLE_DEVICES"), topology);
    arena_free(&arena);
}
