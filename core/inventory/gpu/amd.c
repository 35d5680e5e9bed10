#include "core/inventory/gpu/vendor.h"

#include "core/util/os/file.h"

/* The two ATI chips are the VGA controllers of older servers. */
static bool matches(struct pci_id id)
{
    enum { VENDOR_AMD = 0x1002, ATI_RAGE_XL = 0x4752, ATI_ES1000 = 0x515e };

    return id.vendor == VENDOR_AMD ? id.device != ATI_RAGE_XL && id.device != ATI_ES1000
                                   : id.vendor == 0 && id.class != CLASS_VGA;
}

static void enumerate(struct arena *arena, const char *root, const struct environment *job, struct topology *topology)
{
    char id[32];

    (void)job;
    for (struct device *gpu = topology->gpus;
         gpu < topology->gpus + topology->gpu_count && gpu_vendors[gpu->vendor] == &gpu_amd; gpu++) {
        const struct strings nodes = list_folder(arena, "%s/sys/bus/pci/devices/%s/drm", root, gpu->pci);

        for (size_t i = 0; !*root && i < nodes.count; i++)
            if (starts_with(nodes.items[i], "renderD"))
                snprintf(gpu->file, sizeof gpu->file, "/dev/dri/%.20s", nodes.items[i]);
        if (read_value(id, sizeof id, "%s/sys/bus/pci/devices/%s/unique_id", root, gpu->pci))
            snprintf(gpu->name, sizeof gpu->name, "%s%s", gpu_amd.uuid_prefix, id);
    }
}

static void read_health(struct arena *arena, const char *root, const struct topology *topology, struct host *host)
{
    char version[64];

    (void)topology;
    if (!host->driver_version && read_value(version, sizeof version, "%s/sys/module/amdgpu/version", root))
        host->driver_version = arena_copy(arena, version);
}

const struct gpu_vendor gpu_amd = {
    .name = "amd",
    .uuid_info = "AMDUUID",
    .uuid_prefix = "GPU-",
    /* HIP also obeys CUDA's variables, but Slurm sets those to the same list as ROCR's. */
    .variables = {.visible = "ROCR_VISIBLE_DEVICES",
                  .nested = "HIP_VISIBLE_DEVICES",
                  .aliases = {"CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"},
                  .order = "CUDA_DEVICE_ORDER"},
    .matches = matches,
    .enumerate = enumerate,
    .read_health = read_health,
};
