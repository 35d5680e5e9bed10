/* What counts as a GPU or a NIC. */
#include "core/inventory/gpu/vendor.h"

#include "core/util/string.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { VENDOR_MELLANOX = 0x15b3, VENDOR_CRAY = 0x17db, VENDOR_HPE = 0x1590, VENDOR_AMAZON = 0x1d0f };

enum device_kind classify_device(struct pci_id id, bool has_rdma, uint8_t *vendor)
{
    switch (id.class) {
    case CLASS_VGA:
    case CLASS_3D:
    case CLASS_OTHER_DISPLAY:
    case CLASS_ACCELERATOR:
        /* Compute GPUs can have the VGA class too, so only the vendor tells them from a BMC's VGA controller. */
        for (*vendor = 0; gpu_vendors[*vendor]; ++*vendor)
            if (gpu_vendors[*vendor]->matches && gpu_vendors[*vendor]->matches(id))
                return DEVICE_GPU;
        return DEVICE_KINDS;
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

size_t find_gpu_at(const struct topology *topology, const char *pci)
{
    struct device wanted;

    for (size_t i = 0; i < topology->gpu_count && set_pci_address(&wanted, pci); i++)
        if (streq(topology->gpus[i].pci, wanted.pci))
            return i;
    return NONE;
}

/* Virtual functions can add hundreds of Ethernet NICs, and those must leave room for the fabric's. */
bool add_device(struct topology *topology, const struct device *device, struct error *error)
{
    if (device->kind == DEVICE_GPU) {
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

bool add_pci_device(struct topology *topology, struct device device, const char *address, struct pci_id id,
                    bool has_rdma, struct error *error)
{
    device.kind = classify_device(id, has_rdma, &device.vendor);
    if (device.kind == DEVICE_KINDS)
        return true;
    if (!set_pci_address(&device, address))
        return FAIL(error, "'%.40s' is not a PCI address", address);
    return add_device(topology, &device, error);
}

static int compare_devices(const void *left, const void *right)
{
    const struct device *a = left, *b = right;
    const size_t length_a = strlen(a->pci), length_b = strlen(b->pci);

    if (a->ordinal != b->ordinal)
        return a->ordinal - b->ordinal;
    return length_a != length_b ? (length_a > length_b) - (length_a < length_b) : strcmp(a->pci, b->pci);
}

static void finish_devices(struct device *devices, size_t count, const struct bitset *all)
{
    qsort(devices, count, sizeof *devices, compare_devices);
    for (size_t i = 0; i < count; i++)
        if (!bitset_intersects(&devices[i].cpus, all))
            devices[i].cpus = *all;
}

/* A job uses one vendor's runtime. CUDA does not count a CPU's integrated graphics, for example. */
static void keep_first_vendor(struct topology *topology)
{
    uint8_t vendor = UINT8_MAX;
    size_t kept = 0;

    for (size_t i = 0; i < topology->gpu_count; i++)
        vendor = SMALLER(vendor, topology->gpus[i].vendor);
    for (size_t i = 0; i < topology->gpu_count; i++)
        if (topology->gpus[i].vendor == vendor)
            topology->gpus[kept++] = topology->gpus[i];
    topology->gpu_count = kept;
    if (kept > 0)
        topology->gpu_variables = gpu_vendors[vendor]->variables;
}

bool finish_topology(struct topology *topology, struct error *error)
{
    const struct bitset all = topology_cpus(topology);

    if (topology->cpu_count == 0)
        return FAIL(error, "it describes no CPU");
    if (bitset_count(&all) != topology->cpu_count)
        return FAIL(error, "it describes a CPU twice");
    keep_first_vendor(topology);
    finish_devices(topology->gpus, topology->gpu_count, &all);
    finish_devices(topology->nics, topology->nic_count, &all);
    return true;
}
