/* Queries on an inventory. */
#include "core/model/inventory.h"

#include "core/util/string.h"

#include <stdio.h>

const struct setting *inventory_setting(const struct inventory *inventory, const char *name)
{
    for (size_t i = 0; i < inventory->setting_count; i++) {
        const struct setting *setting = &inventory->settings[i];

        if (streq(setting->name, name) && (setting->file || !is_empty(setting->value)))
            return is_empty(setting->value) ? NULL : setting;
    }
    return NULL;
}

const char *inventory_value(const struct inventory *inventory, const char *name)
{
    const struct setting *setting = inventory_setting(inventory, name);

    return setting ? setting->value : NULL;
}

static const struct setting *find_setting(const struct inventory *inventory, const char *name, bool in_file)
{
    for (size_t i = 0; i < inventory->setting_count; i++)
        if ((inventory->settings[i].file != NULL) == in_file && streq(inventory->settings[i].name, name))
            return &inventory->settings[i];
    return NULL;
}

const struct setting *inventory_variable(const struct inventory *inventory, const char *name)
{
    return find_setting(inventory, name, false);
}

const struct setting *inventory_file_line(const struct inventory *inventory, const char *name)
{
    return find_setting(inventory, name, true);
}

/* 0 where it is unset or invalid. */
static uint64_t port_setting(const struct inventory *inventory, const char *name)
{
    uint64_t number = 0;

    return parse_number(inventory_value(inventory, name), UINT16_MAX, &number) ? number : 0;
}

struct port_range inventory_job_ports(const struct inventory *inventory, bool open_mpi_alone)
{
    enum { OPEN_MPI_PORTS = 512 };
    const uint64_t mpi_low = port_setting(inventory, "OMPI_MCA_btl_tcp_port_min_v4");
    const uint64_t mpi_count = port_setting(inventory, "OMPI_MCA_btl_tcp_port_range_v4");
    const uint64_t fabric_low = port_setting(inventory, "FI_TCP_PORT_LOW_RANGE");
    const uint64_t fabric_high = port_setting(inventory, "FI_TCP_PORT_HIGH_RANGE");
    struct port_range range = {0};

    if (mpi_low || mpi_count) {
        enum { PORTS_WITHOUT_A_COUNT = 16 }; /* only the ports that the job will reach are known to be open */
        const uint64_t low = mpi_low ? mpi_low : FIRST_USER_PORT;
        const uint64_t high = low + (mpi_count ? mpi_count : PORTS_WITHOUT_A_COUNT) - 1;

        return (struct port_range){(uint16_t)low, (uint16_t)SMALLER(high, UINT16_MAX)};
    }
    if (!port_range_parse(inventory_value(inventory, "UCX_TCP_PORT_RANGE"), &range) && fabric_low &&
        fabric_high >= fabric_low)
        range = (struct port_range){(uint16_t)fabric_low, (uint16_t)fabric_high};
    if (range.high == 0 && open_mpi_alone)
        range = (struct port_range){FIRST_USER_PORT, FIRST_USER_PORT + OPEN_MPI_PORTS};
    return range;
}

size_t inventory_find_interface(const struct inventory *inventory, const char *name)
{
    for (size_t i = 0; i < inventory->interface_count; i++)
        if (streq(inventory->interfaces[i].name, name))
            return i;
    return NONE;
}

size_t inventory_find_endpoint(const struct inventory *inventory, const struct address *address)
{
    for (size_t i = 0; i < inventory->endpoint_count; i++)
        if (address_equal(&inventory->endpoints[i].address, address))
            return i;
    return NONE;
}

const struct interface *endpoint_interface(const struct inventory *inventory, size_t endpoint)
{
    return &inventory->interfaces[inventory->endpoints[endpoint].interface];
}

bool port_is_active(const struct rdma_port *port)
{
    return streq(port->state, "ACTIVE") && port->link_layer != LINK_OTHER;
}

bool port_is_down(const struct rdma_port *port)
{
    return *port->state && !streq(port->state, "ACTIVE");
}

bool port_needs_libfabric(const struct rdma_port *port)
{
    return streq(port->state, "ACTIVE") && port->link_layer == LINK_OTHER && !port->iwarp;
}

const struct gid *port_gid(const struct rdma_port *port, uint32_t index)
{
    for (size_t i = 0; i < port->gid_count; i++)
        if (port->gids[i].index == index)
            return &port->gids[i];
    return NULL;
}

bool lists_endpoint(const struct net_list *list, const struct inventory *inventory, size_t endpoint)
{
    return net_list_has_name(list, endpoint_interface(inventory, endpoint)->name) ||
           net_list_has_address(list, &inventory->endpoints[endpoint].address);
}

bool lists_port(const struct net_list *list, const struct rdma_port *port)
{
    char name[2 * MAX_NET_LENGTH];

    if (list->count == 0)
        return false;
    for (size_t i = 0; port->link_layer == LINK_ETHERNET && i < port->gid_count; i++)
        if (net_list_has_name(list, port->gids[i].netdev) || net_list_has_address(list, &port->gids[i].address))
            return true;
    snprintf(name, sizeof name, "%s:%u", port->device, port->number);
    return net_list_has_name(list, name) || net_list_has_name(list, port->device);
}

bool looks_host_local(const char *interface)
{
    static const char *const prefixes[] = {"docker", "virbr", "br-",   "cni",  "podman",    "lxcbr",  "lxdbr",
                                           "veth",   "vmnet", "vbox",  "cali", "flannel",   "cilium", "kube-",
                                           "tunl",   "sbr",   "idrac", "usb",  "nodelocal", "incusbr"};

    return starts_with_any(interface, prefixes, COUNT_OF(prefixes));
}

bool looks_like_fabric(const char *interface)
{
    static const char *const prefixes[] = {"ib", "hsn", "hsi", "data", "roce", "rdma", "fast"};

    return starts_with_any(interface, prefixes, COUNT_OF(prefixes));
}

bool inventory_is_on_subnet(const struct inventory *inventory, const struct address *subnet)
{
    for (size_t i = 0; i < inventory->endpoint_count; i++)
        if (address_within(&inventory->endpoints[i].address, subnet))
            return true;
    return false;
}
