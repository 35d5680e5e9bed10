#include "core/plan/rdma/targets.h"

#include "core/util/string.h"

#include <string.h>
#include <strings.h>

uint32_t nccl_gid(const struct inventory *inventory, const struct rdma_port *port, uint8_t family)
{
    const char *range_text = inventory_value(inventory, "NCCL_IB_ADDR_RANGE");
    const bool wants_v2 = !streq(inventory_value(inventory, "NCCL_IB_ROCE_VERSION_NUM"), "1");
    const struct gid *best = NULL;
    struct address range;
    const bool ranged = range_text && address_parse(range_text, &range);

    for (const struct gid *gid = port->gids; gid < port->gids + port->gid_count; gid++)
        if (gid->address.family == family && !address_needs_scope(&gid->address) &&
            (!ranged || address_within(&gid->address, &range)) &&
            (!best || (best->routable != wants_v2 && gid->routable == wants_v2)))
            best = gid;
    return best ? best->index : port_gid(port, 0) ? 0 : NO_GID;
}

static uint32_t own_gid(const struct inventory *inventory, const struct rdma_port *port)
{
    uint64_t given = 0;

    if (port->link_layer == LINK_INFINIBAND)
        return 0;
    if (parse_number(inventory_value(inventory, "NCCL_IB_GID_INDEX"), UINT32_MAX, &given) ||
        (inventory->nccl_version && strverscmp(inventory->nccl_version, "2.21") < 0))
        return port_gid(port, (uint32_t)given) ? (uint32_t)given : NO_GID;
    return nccl_gid(inventory, port,
                    streq(inventory_value(inventory, "NCCL_IB_ADDR_FAMILY"), "AF_INET6") ? AF_INET6 : AF_INET);
}

static bool share_subnet(const struct inventory *inventory, const struct rdma_port *port, const struct rdma_port *other)
{
    for (size_t i = 0; port->link_layer == LINK_ETHERNET && i < port->gid_count; i++) {
        const size_t endpoint = address_needs_scope(&port->gids[i].address)
                                    ? NONE
                                    : inventory_find_endpoint(inventory, &port->gids[i].address);

        for (size_t j = 0; endpoint != NONE && j < other->gid_count; j++)
            if (address_within(&other->gids[j].address, &inventory->endpoints[endpoint].address))
                return true;
    }
    return false;
}

enum likeness { UNLIKE, SAME_LAYER, SAME_RATE, SAME_NAME, SAME_SUBNET, SAME_SUBNET_AND_NAME };

static enum likeness compare_ports(const struct inventory *inventory, const struct rdma_port *port,
                                   const struct rdma_port *other)
{
    if (!port_is_active(port) || !port_is_active(other) || port->link_layer != other->link_layer)
        return UNLIKE;
    const bool name = port->number == other->number && streq(port->device, other->device);

    if (share_subnet(inventory, port, other))
        return name ? SAME_SUBNET_AND_NAME : SAME_SUBNET;
    return name ? SAME_NAME : port->rate == other->rate ? SAME_RATE : SAME_LAYER;
}

static void match_to_reference(const struct inventory *inventory, const struct rdma_inventory *reference,
                               struct port_target *ports)
{
    bool taken[MAX_RDMA_PORTS] = {false};

    for (enum likeness least = SAME_SUBNET_AND_NAME; least != UNLIKE; least--) {
        for (size_t i = 0; i < inventory->rdma.port_count; i++) {
            for (size_t j = 0; ports[i].rail == 0 && !ports[i].forbidden && j < reference->port_count; j++) {
                if (!taken[j] && compare_ports(inventory, &inventory->rdma.ports[i], &reference->ports[j]) >= least) {
                    taken[j] = true;
                    ports[i].rail = (uint32_t)j + 1;
                }
            }
        }
    }
}

static const char *foreign_fabric(struct arena *arena, const struct inventory *inventory)
{
    const char *net = inventory_value(inventory, "NCCL_NET"), *plugin = inventory_value(inventory, "NCCL_NET_PLUGIN");

    if (net && strcasecmp(net, "IB") != 0 && strcasecmp(net, "Socket") != 0)
        return arena_format(arena, "NCCL_NET=%.40s is in use", net);
    if (!net && (plugin ? !streq(plugin, "none") : inventory->nccl_plugin != NULL))
        return arena_format(arena, "the NCCL network plugin %.100s is in use",
                            plugin ? plugin : inventory->nccl_plugin);
    if (inventory->has_slingshot)
        return "Slingshot has no verbs";
    for (const struct rdma_port *port = inventory->rdma.ports;
         port < inventory->rdma.ports + inventory->rdma.port_count; port++)
        if (port->link_layer == LINK_OTHER && !port_is_down(port))
            return arena_format(arena, "%s is neither InfiniBand nor RoCE, or its state is unknown", port->device);
    return NULL;
}

static const char *why_untested(const struct inventory *inventory)
{
    for (size_t i = 0; i < inventory->rdma.port_count; i++)
        if (!*inventory->rdma.ports[i].state)
            return "the state of a port cannot be read";
    return inventory->rdma.untested;
}

struct rdma_targets find_rdma_targets(struct arena *arena, const struct step *step)
{
    struct rdma_targets targets = {.ports = ARENA_NEW(arena, struct port_target *, step->node_count)};
    size_t most = 0;

    for (size_t node = 0; node < step->node_count; node++) {
        const struct inventory *inventory = &step->nodes[node].inventory;
        const char *foreign = foreign_fabric(arena, inventory);
        size_t active = 0;

        for (size_t i = 0; i < inventory->rdma.port_count; i++)
            active += port_is_active(&inventory->rdma.ports[i]);
        if (active > most) {
            most = active;
            targets.reference = node;
        }
        if (!targets.untested && (targets.untested = foreign ? foreign : why_untested(inventory)))
            targets.untested_node = node;
        targets.foreign |= foreign != NULL;
    }
    for (size_t node = 0; node < step->node_count; node++) {
        const struct inventory *inventory = &step->nodes[node].inventory;

        targets.ports[node] = ARENA_NEW(arena, struct port_target, inventory->rdma.port_count);
        for (size_t i = 0; i < inventory->rdma.port_count; i++)
            targets.ports[node][i] =
                (struct port_target){.own_gid = own_gid(inventory, &inventory->rdma.ports[i]),
                                     .forbidden = lists_port(&step->options.forbidden, &inventory->rdma.ports[i])};
        match_to_reference(inventory, &step->nodes[targets.reference].inventory.rdma, targets.ports[node]);
    }
    return targets;
}

/* GIDs of one kind can reach each other. A port offers its first two IPv4 ones, and its first of each other kind. */
static void list_gids(struct arena *arena, const struct rdma_port *port, struct peer_port *entry)
{
    enum { IPV4, IPV6, LINK_LOCAL, NOT_ROUTABLE, KINDS };
    size_t counts[KINDS] = {0};

    for (uint32_t kind = 0; entry->ethernet && kind < KINDS; kind++) {
        for (const struct gid *gid = port->gids; gid < port->gids + port->gid_count; gid++) {
            const uint32_t own = !gid->routable                       ? NOT_ROUTABLE
                                 : gid->address.family == AF_INET     ? IPV4
                                 : address_needs_scope(&gid->address) ? LINK_LOCAL
                                                                      : IPV6;

            if (own == kind && counts[kind]++ < (kind == IPV4 ? 2U : 1U))
                *ARENA_PUSH(arena, entry->gids, entry->gid_count) = (struct peer_gid){gid->index, kind};
        }
    }
}

void rdma_targets_peer_info(struct arena *arena, const struct step *step, const struct rdma_targets *targets,
                            struct peer_info *peer_info)
{
    const struct rdma_inventory *rdma = &step->nodes[peer_info->node].inventory.rdma;

    for (size_t i = 0; !targets->untested && i < rdma->port_count; i++) {
        const struct port_target *target = &targets->ports[peer_info->node][i];

        if (!port_is_active(&rdma->ports[i]) || target->forbidden)
            continue;
        struct peer_port *entry = ARENA_PUSH(arena, peer_info->ports, peer_info->port_count);
        *entry =
            (struct peer_port){(uint32_t)i, target->rail, target->own_gid, rdma->ports[i].link_layer == LINK_ETHERNET};
        list_gids(arena, &rdma->ports[i], entry);
    }
}
