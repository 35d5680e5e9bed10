/* What lies between a GPU and the network: its driver, GPUDirect, PCIe's ACS, and NVSwitch's fabric manager. */
#include "core/inventory/host.h"

#include "core/inventory/folder.h"
#include "core/util/os/file.h"
#include "core/util/string.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool exists(struct arena *arena, const char *root, const char *path)
{
    return access(arena_format(arena, "%s%s", root, path), F_OK) == 0;
}

/* DMA-BUF needs no module, but the open kernel driver and Linux 5.12. */
static void read_driver(struct arena *arena, const char *root, struct host *host)
{
    char text[512], word[64], kernel[64];

    if (read_value(word, sizeof word, "%s/sys/module/amdgpu/version", root))
        host->driver_version = arena_copy(arena, word);
    if (!read_value(text, sizeof text, "%s/proc/driver/nvidia/version", root))
        return;
    for (const char *cursor = text; list_next(&cursor, " \t\n", word, sizeof word);) {
        if (isdigit((unsigned char)*word) && strchr(word, '.')) {
            host->driver_version = arena_copy(arena, word);
            break;
        }
    }
    const bool module = exists(arena, root, "/sys/module/nvidia_peermem") ||
                        exists(arena, root, "/sys/kernel/mm/memory_peers/nv_mem") ||
                        exists(arena, root, "/sys/kernel/mm/memory_peers/nv_mem_nc");
    const bool old_kernel =
        read_value(kernel, sizeof kernel, "%s/proc/sys/kernel/osrelease", root) && strverscmp(kernel, "5.12") < 0;
    host->gpudirect = module || (strstr(text, "Open Kernel Module") && !old_kernel) ? PRESENT : ABSENT;
}

/* Only root can read a device's extended capabilities. */
static bool redirects_peer_traffic(const char *bridge)
{
    enum { FIRST_EXTENDED = 0x100, CONFIG_SIZE = 4096, CAPABILITY_ACS = 0x0d, CONTROL = 6, REDIRECTS = 0x0c };
    struct error ignored;
    char path[PATH_MAX] = "";
    size_t size = 0;
    bool redirects = false;

    string_append(path, sizeof path, "%s/config", bridge);
    uint8_t *config = (uint8_t *)read_file(path, CONFIG_SIZE, &size, &ignored);
    for (size_t at = FIRST_EXTENDED, hops = 0;
         config && at >= FIRST_EXTENDED && at + 8 <= size && hops < CONFIG_SIZE / 8; hops++) {
        if (config[at] == CAPABILITY_ACS && config[at + 1] == 0)
            redirects = config[at + CONTROL] & REDIRECTS;
        at = (size_t)config[at + 3] << 4 | config[at + 2] >> 4;
    }
    free(config);
    return redirects;
}

/* A virtual machine needs ACS. Above a root port, traffic passes the CPU in any case. */
static void find_acs(struct arena *arena, const char *root, const struct topology *topology, struct host *host)
{
    char path[PATH_MAX], cpu[8192];

    if (read_value(cpu, sizeof cpu, "%s/proc/cpuinfo", root) && strstr(cpu, " hypervisor"))
        return;
    for (size_t i = 0; i < topology->gpu_count && !host->acs_bridge; i++) {
        if (!realpath(arena_format(arena, "%s/sys/bus/pci/devices/%s", root, topology->gpus[i].pci), path))
            continue;
        for (char *rest = path; cut_last(&rest, '/') && rest && strchr(path_name(path), '.') && !host->acs_bridge;) {
            const char *name = path_name(path);
            const char *parent = path_name(arena_format(arena, "%.*s", (int)(name - path - 1), path));

            if (!starts_with(parent, "pci") && redirects_peer_traffic(path))
                host->acs_bridge = arena_copy(arena, name);
        }
    }
}

/* "No" needs a view of all the host's processes: neither a PID namespace, nor hidepid. */
static enum presence find_fabric_manager(struct arena *arena, const char *root)
{
    static const ino_t first_pid_namespace = 0xeffffffc;
    const struct strings processes = list_folder(arena, "%s/proc", root);
    struct stat pids = {0};
    char name[32];

    for (size_t i = 0; i < processes.count; i++)
        if (isdigit((unsigned char)*processes.items[i]) &&
            read_value(name, sizeof name, "%s/proc/%s/comm", root, processes.items[i]) &&
            starts_with(name, "nv-fabricmanage"))
            return PRESENT;
    const bool on_host = *root || (stat("/proc/self/ns/pid", &pids) == 0 && pids.st_ino == first_pid_namespace);
    return on_host && read_value(name, sizeof name, "%s/proc/1/comm", root) ? ABSENT : PRESENCE_UNKNOWN;
}

void inventory_read_gpu_stack(struct arena *arena, const char *root, const struct topology *topology, struct host *host)
{
    read_driver(arena, root, host);
    if (topology->gpu_count > 0)
        host->gpu_model = labelled_value(
            arena, arena_format(arena, "%s/proc/driver/nvidia/gpus/%s/information", root, topology->gpus[0].pci),
            "Model");
    find_acs(arena, root, topology, host);
    if (list_folder(arena, "%s/proc/driver/nvidia-nvswitch/devices", root).count > 0)
        host->fabric_manager = find_fabric_manager(arena, root);
}
