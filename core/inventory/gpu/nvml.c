#include "core/inventory/gpu/nvml.h"

#include "core/util/string.h"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

/* The few declarations that are needed, so that the build needs no CUDA. Every call returns 0 on success. */
typedef struct nvml_device *nvml_device;

struct nvml_pci_info {
    char legacy_bus_id[16];
    unsigned domain, bus, device, device_id, subsystem_id;
    char bus_id[NVML_PCI_SIZE];
};

static struct {
    bool ready;
    int (*by_index)(unsigned, nvml_device *);
    int (*by_uuid)(const char *, nvml_device *);
    int (*parent_of_slice)(nvml_device, nvml_device *);
    int (*pci_info)(nvml_device, struct nvml_pci_info *);
} nvml;

static void load(void)
{
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW);

    if (!library)
        return;
    int (*const init)(void) = dlsym(library, "nvmlInit_v2");
    nvml.by_index = dlsym(library, "nvmlDeviceGetHandleByIndex_v2");
    nvml.by_uuid = dlsym(library, "nvmlDeviceGetHandleByUUID");
    nvml.parent_of_slice = dlsym(library, "nvmlDeviceGetDeviceHandleFromMigDeviceHandle");
    nvml.pci_info = dlsym(library, "nvmlDeviceGetPciInfo_v3");
    nvml.ready = init && nvml.by_index && nvml.by_uuid && nvml.pci_info && init() == 0;
}

static bool is_ready(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, load);
    return nvml.ready;
}

bool nvml_driver_is_present(void)
{
    return access("/dev/nvidiactl", F_OK) == 0;
}

static bool pci_of(nvml_device device, char pci[NVML_PCI_SIZE])
{
    struct nvml_pci_info info = {0};

    return nvml.pci_info(device, &info) == 0 && string_copy(pci, NVML_PCI_SIZE, info.bus_id);
}

bool nvml_pci_of_index(unsigned index, char pci[NVML_PCI_SIZE])
{
    nvml_device device = NULL;

    return is_ready() && nvml.by_index(index, &device) == 0 && pci_of(device, pci);
}

bool nvml_pci_of_id(const char *id, char pci[NVML_PCI_SIZE])
{
    nvml_device device = NULL, parent = NULL;

    if (!is_ready() || nvml.by_uuid(id, &device) != 0)
        return false;
    return pci_of(nvml.parent_of_slice && nvml.parent_of_slice(device, &parent) == 0 ? parent : device, pci);
}
