/* Reads the IP interfaces and TCP ports from the kernel. sysfs may show another network namespace. */
#include "core/inventory/inventory.h"

#include "core/util/os/file.h"
#include "core/util/string.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <linux/ethtool.h>
#include <linux/sockios.h>

static void read_link(int fd, struct interface *interface)
{
    struct ethtool_cmd link = {.cmd = ETHTOOL_GSET};
    struct ethtool_drvinfo driver = {.cmd = ETHTOOL_GDRVINFO};
    struct ifreq request = {0};

    string_copy(request.ifr_name, sizeof request.ifr_name, interface->name);
    if (ioctl(fd, SIOCGIFMTU, &request) == 0)
        interface->mtu = (uint32_t)request.ifr_mtu;
    if (ioctl(fd, SIOCGIFINDEX, &request) == 0)
        interface->index = (uint32_t)request.ifr_ifindex;
    request.ifr_data = (char *)&driver;
    interface->bridge = ioctl(fd, SIOCETHTOOL, &request) == 0 && streq(driver.driver, "bridge");
    request.ifr_data = (char *)&link;
    const uint32_t speed = ioctl(fd, SIOCETHTOOL, &request) == 0 ? (uint32_t)link.speed_hi << 16 | link.speed : 0;

    if (speed != (uint32_t)SPEED_UNKNOWN && speed != UINT16_MAX)
        interface->speed = speed;
}

static size_t add_interface(struct arena *arena, struct inventory *inventory, const struct ifaddrs *entry)
{
    const char *name = arena_format(arena, "%.*s", (int)strcspn(entry->ifa_name, ":"), entry->ifa_name);
    const size_t known = inventory_find_interface(inventory, name);

    if (known != NONE)
        return known;
    *ARENA_PUSH(arena, inventory->interfaces, inventory->interface_count) = (struct interface){
        .name = name,
        .up = entry->ifa_flags & IFF_UP,
        .carrier = entry->ifa_flags & IFF_RUNNING,
        .loopback = entry->ifa_flags & IFF_LOOPBACK,
    };
    return inventory->interface_count - 1;
}

static struct address read_address(const struct ifaddrs *entry)
{
    const struct address mask = address_from_socket(entry->ifa_netmask);
    struct address address = address_from_socket(entry->ifa_addr);

    address.prefix = entry->ifa_netmask ? 0 : address.prefix;
    for (size_t i = 0; i < sizeof mask.bytes; i++)
        address.prefix += (uint8_t)__builtin_popcount(mask.bytes[i]);
    return address;
}

/* Finds out whether another interface in the endpoint's subnet has the route, by asking for the route to a neighbour.
 */
static void read_route(const struct inventory *inventory, struct endpoint *endpoint)
{
    bool shares_subnet = false;

    for (size_t i = 0; i < inventory->endpoint_count && !shares_subnet; i++)
        shares_subnet = inventory->endpoints[i].interface != endpoint->interface &&
                        address_same_subnet(&inventory->endpoints[i].address, &endpoint->address);
    for (uint8_t flip = 1; shares_subnet && flip < 32; flip++) {
        struct address neighbour = endpoint->address;

        neighbour.bytes[neighbour.family == AF_INET ? 3 : 15] ^= flip;
        if (!address_within(&neighbour, &endpoint->address) || inventory_find_endpoint(inventory, &neighbour) != NONE)
            continue;
        const struct address source = route_source(&neighbour);
        const size_t routed = inventory_find_endpoint(inventory, &source);
        if (routed == NONE)
            continue;
        endpoint->shadowed = inventory->endpoints[routed].interface != endpoint->interface;
        const uint32_t device = endpoint->shadowed ? route_device(&endpoint->address, &neighbour) : 0;

        endpoint->misrouted = device != 0 && device != inventory->interfaces[endpoint->interface].index;
        return;
    }
}

static void describe_endpoints(struct inventory *inventory)
{
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    for (size_t i = 0; i < inventory->endpoint_count; i++) {
        struct endpoint *endpoint = &inventory->endpoints[i];
        struct interface *interface = &inventory->interfaces[endpoint->interface];

        if (address_needs_scope(&endpoint->address) || interface->loopback)
            continue;
        if (interface->mtu == 0)
            read_link(fd, interface);
        read_route(inventory, endpoint);
    }
    close_fd(&fd);
}

bool inventory_read_interfaces(struct arena *arena, struct inventory *inventory, struct error *error)
{
    struct ifaddrs *entries = NULL;
    bool fits = true;

    if (getifaddrs(&entries) != 0)
        return FAIL_CALL(error, "getifaddrs");
    for (const struct ifaddrs *entry = entries; entry && fits; entry = entry->ifa_next) {
        const size_t interface = add_interface(arena, inventory, entry);
        const struct address address = read_address(entry);

        if (address.family != AF_UNSPEC && (entry->ifa_flags & IFF_UP))
            *ARENA_PUSH(arena, inventory->endpoints, inventory->endpoint_count) = (struct endpoint){
                .address = address, .interface = interface, .is_alias = strchr(entry->ifa_name, ':') != NULL};
        fits = inventory->interface_count <= MAX_INTERFACES && inventory->endpoint_count <= MAX_ENDPOINTS;
    }
    freeifaddrs(entries);
    if (!fits)
        return FAIL(error, "it has more than %d interfaces or %d addresses", MAX_INTERFACES, MAX_ENDPOINTS);
    describe_endpoints(inventory);
    return true;
}

void inventory_read_identity(struct arena *arena, struct inventory *inventory)
{
    char hostname[256] = "", boot[64];
    struct stat network = {0};

    gethostname(hostname, sizeof hostname - 1);
    read_value(boot, sizeof boot, "/proc/sys/kernel/random/boot_id");
    stat("/proc/self/ns/net", &network);
    inventory->hostname = arena_copy(arena, hostname);
    /* The host name too, because clones of one virtual machine share a boot id. */
    inventory->host_id = arena_format(arena, "%s/%ju/%s", boot, (uintmax_t)network.st_ino, hostname);
}

static uint16_t first_port_in_use(uint64_t base)
{
    for (uint64_t port = base; port < base + HCCL_BLOCK_SIZE && port <= UINT16_MAX; port++) {
        int fd = listen_on_port((uint16_t)port);

        if (fd < 0)
            return (uint16_t)port;
        close_fd(&fd);
    }
    return 0;
}

void inventory_read_hccl(struct inventory *inventory)
{
    uint64_t given = 0;

    inventory->hccl.active = true;
    if (parse_number(inventory_value(inventory, "HCCL_IF_BASE_PORT"), UINT16_MAX, &given)) {
        inventory->hccl.taken_port = first_port_in_use(given);
        return;
    }
    for (uint32_t block = 0; block < HCCL_BLOCKS; block++)
        inventory->hccl.taken_blocks |= (uint32_t)(first_port_in_use(HCCL_FIRST_PORT + block * HCCL_BLOCK_SIZE) != 0)
                                        << block;
}
