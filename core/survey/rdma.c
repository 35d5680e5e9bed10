#include "core/survey/rdma.h"

#include "core/base/file.h"
#include "core/base/string.h"
#include "core/survey/folder.h"

#include <stdlib.h>
#include <string.h>

bool port_is_active(const struct rdma_port *port)
{
    return streq(port->state, "ACTIVE") && port->link_layer != LINK_OTHER;
}

bool port_is_down(const struct rdma_port *port)
{
    return *port->state && !streq(port->state, "ACTIVE");
}

const struct gid *port_gid(const struct rdma_port *port, uint32_t index)
{
    for (size_t i = 0; i < port->gid_count; i++)
        if (port->gids[i].index == index)
            return &port->gids[i];
    return NULL;
}

/* An empty slot has nothing behind its prefix. */
static bool parse_gid(const char *text, struct address *address)
{
    static const uint8_t mapped[12] = {[10] = 0xff, [11] = 0xff}, nothing[8] = {0};

    if (!address_parse(text, address) || address->family != AF_INET6 ||
        (memcmp(address->bytes + 8, nothing, sizeof nothing) == 0))
        return false;
    if (memcmp(address->bytes, mapped, sizeof mapped) == 0) {
        struct address v4 = {.family = AF_INET, .prefix = 32};

        memcpy(v4.bytes, address->bytes + sizeof mapped, 4);
        *address = v4;
    }
    return true;
}

static void read_gids(struct arena *arena, const char *folder, struct rdma_port *port)
{
    const struct listing slots = list_folder(arena, "%s/gids", folder);
    char text[64];

    for (size_t i = 0; i < slots.count && port->gid_count < MAX_GIDS; i++) {
        struct gid gid = {0};
        uint64_t index = 0;

        if (!parse_number(slots.names[i], UINT8_MAX, &index) ||
            !read_value(text, sizeof text, "%s/gids/%s", folder, slots.names[i]) || !parse_gid(text, &gid.address))
            continue;
        gid.index = (uint32_t)index;
        read_value(text, sizeof text, "%s/gid_attrs/types/%s", folder, slots.names[i]);
        gid.routable = streq(text, "RoCE v2");
        read_value(text, sizeof text, "%s/gid_attrs/ndevs/%s", folder, slots.names[i]);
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
    enum { NODE_TYPE_ADAPTER = 1 };
    const uint32_t node_type = read_number(device, "node_type", 1);
    char text[64];

    read_value(text, sizeof text, "%s/state", folder);
    port->state = strstr(text, ": ") ? arena_copy(arena, strstr(text, ": ") + 2) : "";
    read_value(text, sizeof text, "%s/link_layer", folder);
    if (node_type <= NODE_TYPE_ADAPTER)
        port->link_layer = streq(text, "InfiniBand") ? LINK_INFINIBAND
                           : streq(text, "Ethernet") ? LINK_ETHERNET
                                                     : LINK_OTHER;
    if (!port_is_active(port))
        return;
    port->rate = read_number(folder, "rate", 1000);
    port->pcie_width = read_number(device, "device/current_link_width", 1);
    port->pcie_max_width = read_number(device, "device/max_link_width", 1);
    read_gids(arena, folder, port);
}

void survey_rdma(struct arena *arena, struct rdma_survey *rdma, const char *root)
{
    const struct listing devices = list_folder(arena, "%s/sys/class/infiniband", root);

    for (size_t d = 0; d < devices.count; d++) {
        const char *device = arena_format(arena, "%s/sys/class/infiniband/%s", root, devices.names[d]);
        const struct listing ports = list_folder(arena, "%s/ports", device);
        uint64_t number = 0;

        for (size_t p = 0; p < ports.count && rdma->port_count < MAX_RDMA_PORTS; p++) {
            if (!parse_number(ports.names[p], UINT8_MAX, &number))
                continue;
            struct rdma_port *port = ARENA_PUSH(arena, rdma->ports, rdma->port_count);

            *port = (struct rdma_port){.device = devices.names[d], .number = (uint8_t)number};
            read_port(arena, device, arena_format(arena, "%s/ports/%s", device, ports.names[p]), port);
        }
    }
}
