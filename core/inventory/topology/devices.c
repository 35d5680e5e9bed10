/* What counts as a GPU or a NIC. */
#include "core/inventory/topology/sources.h"

#include "core/util/string.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    VENDOR_AMD = 0x1002,
    VENDOR_NVIDIA = 0x10de,
    VENDOR_MELLANOX = 0x15b3,
    VENDOR_CRAY = 0x17db,
    VENDOR_HPE = 0x1590,
    VENDOR_AMAZON = 0x1d0f
};

enum {
    CLASS_ETHERNET = 0x0200,
    CLASS_INFINIBAND = 0x0207,
    CLASS_FABRIC = 0x0208,
    CLASS_OTHER_NETWORK = 0x0280,
    CLASS_VGA = 0x0300,
    CLASS_3D = 0x0302,
    CLASS_OTHER_DISPLAY = 0x0380,
    CLASS_OLD_INFINIBAND = 0x0c06,
    CLASS_ACCELERATOR = 0x1200,
};

/* Real GPUs can have the VGA class too, so it is the vendor that tells a management chip. */
static enum device_kind classify_gpu(struct pci_id id)
{
    enum { ATI_RAGE_XL = 0x4752, ATI_ES1000 = 0x515e };

    if (id.vendor == VENDOR_NVIDIA || (id.vendor == 0 && id.class == CLASS_3D))
        return DEVICE_NVIDIA_GPU;
    if (id.vendor == VENDOR_AMD ? id.device != ATI_RAGE_XL && id.device != ATI_ES1000
                                : id.vendor == 0 && id.class != CLASS_VGA)
        return DEVICE_AMD_GPU;
    return DEVICE_KINDS;
}

enum device_kind classify_device(struct pci_id id, bool has_rdma)
{
    switch (id.class) {
    case CLASS_VGA:
    case CLASS_3D:
    case CLASS_OTHER_DISPLAY:
    case CLASS_ACCELERATOR:
        return classify_gpu(id);
    case CLASS_INFINIBAND:
    case CLASS_OLD_INFINIBAND:
        return DEVICE_INFINIBAND;
    case CLASS_FABRIC:
        return DEVICE_OMNI_PATH;
    case CLASS_OTHER_NETWORK:
        return has_rdma || id.vendor == VENDOR_MELLANOX ? DEVICE_INFINIBAND : DEVICE_KINDS;
    case CLASS_ETHERNET:
        if ((id.vendor == VENDOR_CRAY && id.device == 0x0501) || (id.vendor == VENDOR_HPE && id.device == 0x0371))
            return DEVICE_SLINGSHOT;
        if (id.vendor == VENDOR_AMAZON && id.device >> 4 == 0xefa)
            return DEVICE_EFA;
        return has_rdma ? DEVICE_ROCE : DEVICE_ETHERNET;
    default:
        return DEVICE_KINDS;
    }
}

/* NVML writes eight digits of domain and upper case, and sysfs four and lower case. */
bool set_pci_address(struct device *device, const char *text)
{
    static const char endings[] = "::.";
    static const unsigned long limits[] = {UINT32_MAX, 0xff, 0x1f, 7};
    unsigned long parts[4];

    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        char *end = NULL;

        parts[i] = strtoul(text, &end, 16);
        if (end == text || *end != endings[i] || parts[i] > limits[i])
            return false;
        text = end + 1;
    }
    snprintf(device->pci, sizeof device->pci, "%04x:%02x:%02x.%x", (uint32_t)parts[0], (uint8_t)parts[1],
             (uint8_t)parts[2], (uint8_t)parts[3]);
    return true;
}

/* Virtual functions can make for hundreds of Ethernet NICs, and those must leave room for the fabric's. */
bool add_device(struct topology *topology, const struct device *device, struct error *error)
{
    if (device->kind == DEVICE_NVIDIA_GPU || device->kind == DEVICE_AMD_GPU) {
        if (topology->gpu_count == MAX_GPUS)
            return FAIL(error, "it has more than the limit of %d GPUs", MAX_GPUS);
        topology->gpus[topology->gpu_count++] = *device;
    } else if (topology->nic_count < MAX_NICS) {
        topology->nics[topology->nic_count++] = *device;
    } else if (device->kind != DEVICE_ETHERNET && !device->down) {
        size_t spare = 0;

        while (spare < MAX_NICS && topology->nics[spare].kind != DEVICE_ETHERNET && !topology->nics[spare].down)
            spare++;
        if (spare == MAX_NICS)
            return FAIL(error, "it has more than the limit of %d fabric NICs", MAX_NICS);
        topology->nics[spare] = *device;
    }
    return true;
}

static int compare_addresses(const void *left, const void *right)
{
    const struct device *a = left, *b = right;
    const size_t length_a = strlen(a->pci), length_b = strlen(b->pci);

    return length_a != length_b ? (length_a > length_b) - (length_a < length_b) : strcmp(a->pci, b->pci);
}

static void finish_devices(struct device *devices, size_t count, const struct bitset *all)
{
    qsort(devices, count, sizeof *devices, compare_addresses);
    for (size_t i = 0; i < count; i++)
        if (!bitset_meets(&devices[i].cpus, all))
            devices[i].cpus = *all;
}

/* CUDA does not count the graphics that a CPU brings along. */
static void keep_one_vendor(struct topology *topology)
{
    size_t kept = 0;

    for (size_t i = 0; i < topology->gpu_count; i++)
        if (topology->gpus[i].kind == DEVICE_NVIDIA_GPU)
            topology->gpus[kept++] = topology->gpus[i];
    if (kept > 0)
        topology->gpu_count = kept;
}

bool finish_topology(struct topology *topology, struct error *error)
{
    const struct bitset all = topology_cpus(topology);

    if (topology->cpu_count == 0)
        return FAIL(error, "it describes no CPU");
    if (bitset_count(&all) != topology->cpu_count)
        return FAIL(error, "it describes a CPU twice");
    keep_one_vendor(topology);
    finish_devices(topology->gpus, topology->gpu_count, &all);
    finish_devices(topology->nics, topology->nic_count, &all);
    return true;
}
