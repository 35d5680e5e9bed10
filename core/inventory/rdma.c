#include "core/inventory/inventory.h"

#include "core/inventory/topology/sources.h"
#include "core/util/os/file.h"
#include "core/util/string.h"

#include <dirent.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

struct strings list_folder(struct arena *arena, const char *path_format, ...)
{
    struct strings listing = {0};
    struct dirent **entries = NULL;
    va_list arguments;

    va_start(arguments, path_format);
    const int count = scandir(arena_vformat(arena, path_format, arguments), &entries, NULL, versionsort);
    va_end(arguments);
    for (int i = 0; i < count; i++) {
        if (entries[i]->d_name[0] != '.')
            *ARENA_PUSH(arena, listing.items, listing.count) = arena_copy(arena, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return listing;
}

/* An unused GID slot has only zeros after its prefix. */
static bool parse_gid(const char *text, struct address *address)
{
    static const uint8_t mapped[12] = {[10] = 0xff, [11] = 0xff}, zeros[8] = {0};

    if (!address_parse(text, address) || address->family != AF_INET6 ||
        memcmp(address->bytes + 8, zeros, sizeof zeros) == 0)
        return false;
    const uint8_t *v4 = address->bytes + sizeof mapped;
    if (memcmp(address->bytes, mapped, sizeof mapped) == 0)
        *address = (struct address){.family = AF_INET, .bytes = {v4[0], v4[1], v4[2], v4[3]}, .prefix = 32};
    return true;
}

static void read_gids(struct arena *arena, const char *folder, struct rdma_port *port)
{
    const struct strings slots = list_folder(arena, "%s/gids", folder);
    char text[64];

    for (size_t i = 0; i < slots.count && port->gid_count < MAX_GIDS; i++) {
        struct gid gid = {0};
        uint64_t index = 0;

        if (!parse_number(slots.items[i], UINT8_MAX, &index) ||
            !read_value(text, sizeof text, "%s/gids/%s", folder, slots.items[i]) || !parse_gid(text, &gid.address))
            continue;
        gid.index = (uint32_t)index;
        read_value(text, sizeof text, "%s/gid_attrs/types/%s", folder, slots.items[i]);
        gid.routable = streq(text, "RoCE v2");
        read_value(text, sizeof text, "%s/gid_attrs/ndevs/%s", folder, slots.items[i]);
        gid.netdev = arena_copy(arena, text);
        *ARENA_PUSH(arena, port->gids, port->gid_count) = gid;
        if (port->link_layer == LINK_INFINIBAND)
            return;
    }
}

static uint32_t read_number(const char *folder, const char *name, double unit)
{
    char text[64];

    read_value(text, sizeof text, "%s/%s", folder, name);
    const double number = strtod(text, NULL) * unit;
    return number > 0 && number < UINT32_MAX ? (uint32_t)number : 0;
}

static void read_port(struct arena *arena, const char *device, const char *folder, struct rdma_port *port)
{
    enum { NODE_TYPE_ADAPTER = 1, NODE_TYPE_IWARP = 4 };
    const uint32_t node_type = read_number(device, "node_type", 1);
    char text[64];

    read_value(text, sizeof text, "%s/state", folder);
    port->state = strstr(text, ": ") ? arena_copy(arena, strstr(text, ": ") + 2) : "";
    read_value(text, sizeof text, "%s/link_layer", folder);
    if (node_type <= NODE_TYPE_ADAPTER)
        port->link_layer = streq(text, "InfiniBand") ? LINK_INFINIBAND
                           : streq(text, "Ethernet") ? LINK_ETHERNET
                                                     : LINK_OTHER;
    port->iwarp = node_type == NODE_TYPE_IWARP;
}

static const char *real_path(struct arena *arena, const char *path)
{
    char real[PATH_MAX];

    return realpath(path, real) ? arena_copy(arena, real) : "";
}

static uint32_t read_id(const char *folder, const char *name)
{
    char text[16];

    read_value(text, sizeof text, "%s/%s", folder, name);
    return (uint32_t)strtoul(text, NULL, 16);
}

/* The GPUs' sysfs folders, whose paths name the bridges above them. The topology would be too late for the probes. */
static struct strings find_gpu_folders(struct arena *arena, const char *root)
{
    const struct strings addresses = list_folder(arena, "%s/sys/bus/pci/devices", root);
    struct strings gpus = {0};
    uint8_t vendor = 0;

    for (size_t i = 0; i < addresses.count; i++) {
        const char *folder = arena_format(arena, "%s/sys/bus/pci/devices/%s", root, addresses.items[i]);
        const uint16_t class = (uint16_t)(read_id(folder, "class") >> 8);

        if ((class >> 8 == CLASS_VGA >> 8 || class == CLASS_ACCELERATOR) &&
            classify_device(
                (struct pci_id){class, (uint16_t)read_id(folder, "vendor"), (uint16_t)read_id(folder, "device")}, false,
                &vendor) == DEVICE_GPU)
            strings_add(arena, &gpus, real_path(arena, folder));
    }
    return gpus;
}

static size_t count_shared_bridges(const char *a, const char *b)
{
    size_t count = 0;

    for (size_t i = 0; a[i] && a[i] == b[i]; i++)
        count += a[i] == '/' && i >= strlen(":00.0") && a[i - 2] == '.' && a[i - 5] == ':';
    return count;
}

/* Below one switch, two devices share its upstream port and the root port above that. */
static uint32_t nearest_gpu(const struct strings *gpus, const char *folder)
{
    size_t most = 1, nearest = NONE;
    uint32_t position = 0;

    for (size_t i = 0; i < gpus->count; i++) {
        if (count_shared_bridges(gpus->items[i], folder) > most) {
            most = count_shared_bridges(gpus->items[i], folder);
            nearest = i;
        }
    }
    for (size_t i = 0; nearest != NONE && i < gpus->count; i++)
        position += strcmp(path_name(gpus->items[i]), path_name(gpus->items[nearest])) <= 0;
    return position;
}

/* NCCL's order: by PCI address, and devices without one last. */
static int compare_ports(const void *left, const void *right)
{
    const struct rdma_port *a = left, *b = right;
    const int by_address = a->pci && b->pci ? strcmp(a->pci, b->pci) : !a->pci - !b->pci;
    const int by_name = strverscmp(a->device, b->device);

    return by_address ? by_address : by_name ? by_name : a->number - b->number;
}

static const char *device_folder(struct arena *arena, const char *root, const char *device)
{
    return arena_format(arena, "%s/sys/class/infiniband/%s", root, device);
}

static const char *pci_function_folder(struct arena *arena, const char *device)
{
    return real_path(arena, arena_format(arena, "%s/device", device));
}

static void list_ports(struct arena *arena, struct rdma_inventory *rdma, const char *device)
{
    const struct strings ports = list_folder(arena, "%s/ports", device);
    const char *address = path_name(pci_function_folder(arena, device));
    const bool is_pci = set_pci_address(&(struct device){0}, address);
    uint64_t number = 0;

    for (size_t i = 0; i < ports.count && rdma->port_count < MAX_RDMA_PORTS; i++) {
        if (!parse_number(ports.items[i], UINT8_MAX, &number))
            continue;
        struct rdma_port *port = ARENA_PUSH(arena, rdma->ports, rdma->port_count);

        *port = (struct rdma_port){path_name(device), (uint8_t)number, .pci = is_pci ? address : NULL};
        read_port(arena, device, arena_format(arena, "%s/ports/%s", device, ports.items[i]), port);
    }
}

void inventory_list_rdma_ports(struct arena *arena, struct rdma_inventory *rdma, const char *root)
{
    const struct strings devices = list_folder(arena, "%s", device_folder(arena, root, ""));

    for (size_t i = 0; i < devices.count; i++)
        list_ports(arena, rdma, device_folder(arena, root, devices.items[i]));
    if (rdma->port_count > 0)
        qsort(rdma->ports, rdma->port_count, sizeof *rdma->ports, compare_ports);
}

void inventory_read_rdma(struct arena *arena, struct rdma_inventory *rdma, const char *root)
{
    inventory_list_rdma_ports(arena, rdma, root);
    const struct strings gpus = rdma->port_count > 1 ? find_gpu_folders(arena, root) : (struct strings){0};

    for (struct rdma_port *port = rdma->ports; port < rdma->ports + rdma->port_count; port++) {
        const char *device = device_folder(arena, root, port->device);
        const char *folder = arena_format(arena, "%s/ports/%u", device, port->number);

        port->gpu = gpus.count > 0 ? nearest_gpu(&gpus, pci_function_folder(arena, device)) : 0;
        if (!port_is_active(port))
            continue;
        port->rate = read_number(folder, "rate", 1000);
        port->pcie_width = read_number(device, "device/current_link_width", 1);
        port->pcie_max_width = read_number(device, "device/max_link_width", 1);
        read_gids(arena, folder, port);
    }
}
