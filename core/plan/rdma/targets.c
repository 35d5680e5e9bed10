#include "core/plan/rdma/targets.h"

#include "core/libraries/library.h"
#include "core/libraries/nccl_net.h"
#include "core/util/string.h"

static const char *foreign_fabric(struct arena *arena, const struct inventory *inventory)
{
    const enum nccl_net net = nccl_net(inventory);

    if (net == NCCL_NET_LIBFABRIC_PLUGIN || net == NCCL_NET_OTHER_PLUGIN)
        return "NCCL's network plugin does not use verbs";
    if (inventory->has_slingshot)
        return "Slingshot has no verbs";
    for (size_t i = 0; i < inventory->rdma.port_count; i++)
        if (port_needs_libfabric(&inventory->rdma.ports[i]))
            return arena_format(arena, "%s is neither InfiniBand nor RoCE", inventory->rdma.ports[i].device);
    return NULL;
}

static const char *why_untested(const struct inventory *inventory)
{
    bool has_iwarp = false, has_other = false;

    for (const struct rdma_port *port = inventory->rdma.ports;
         port < inventory->rdma.ports + inventory->rdma.port_count; port++) {
        if (!*port->state)
            return "the state of a port cannot be read";
        has_iwarp |= port->iwarp && !port_is_down(port);
        has_other |= port->link_layer != LINK_OTHER;
    }
    return has_iwarp && !has_other ? "iWARP connects only through the RDMA connection manager"
                                   : inventory->rdma.untested;
}

static bool job_lists_port(const struct inventory *inventory, const struct rdma_port *port)
{
    const char *nccl = inventory_value(inventory, "NCCL_IB_HCA"), *ucx = inventory_value(inventory, "UCX_NET_DEVICES");

    return (nccl && *nccl != '^' && nccl_list_matches(nccl, port->device, port->number)) ||
           (ucx && *ucx != '^' && list_has(ucx, ",:", port->device));
}

/* A position has the rate of its fastest port, so that one link that trained low does not cost every node the rail. */
static void describe_positions(const struct step *step, struct rdma_targets *targets, size_t node, bool *listed)
{
    const struct inventory *inventory = &step->nodes[node].inventory;

    for (size_t i = 0; i < inventory->rdma.port_count; i++) {
        const struct rdma_port *port = &inventory->rdma.ports[i];
        const uint32_t rail = targets->ports[node][i].rail;

        if (rail == 0 || !port_is_active(port))
            continue;
        struct position *position = &targets->positions[rail - 1];

        position->active++;
        position->class = (struct rail_class){port->link_layer, LARGER(position->class.rate, port->rate),
                                              LARGER(position->class.gpu, port->gpu),
                                              position->class.preferred || lists_port(&step->options.preferred, port)};
        listed[rail - 1] |= job_lists_port(inventory, port);
    }
}

static void rank_positions(const struct step *step, struct rdma_targets *targets)
{
    struct rail_class classes[MAX_RDMA_PORTS];
    bool listed[MAX_RDMA_PORTS] = {false};

    for (size_t node = 0; node < step->node_count; node++)
        describe_positions(step, targets, node, listed);
    for (size_t i = 0; i < targets->position_count; i++) {
        classes[i] = targets->positions[i].class;
        classes[i].verdict = 2 * targets->positions[i].active < step->node_count ? RAIL_NOT_ALLOWED : RAIL_USED;
    }
    rank_classes(classes, targets->position_count);
    for (size_t i = 0; i < targets->position_count; i++) {
        targets->positions[i].class.verdict = classes[i].verdict == RAIL_NOT_ALLOWED ? RAIL_USED : classes[i].verdict;
        targets->positions[i].standby = targets->positions[i].class.verdict != RAIL_USED && !listed[i];
    }
}

struct rdma_targets find_rdma_targets(struct arena *arena, const struct step *step)
{
    struct rdma_targets targets = {.ports = ARENA_NEW(arena, struct port_target *, step->node_count)};

    for (size_t node = 0; node < step->node_count; node++) {
        const struct inventory *inventory = &step->nodes[node].inventory;
        const char *foreign = foreign_fabric(arena, inventory);

        if (!targets.untested && (targets.untested = foreign ? foreign : why_untested(inventory)))
            targets.untested_node = node;
        targets.foreign |= foreign != NULL;
        targets.ports[node] = ARENA_NEW(arena, struct port_target, inventory->rdma.port_count);
        for (size_t i = 0; i < inventory->rdma.port_count; i++) {
            const struct rdma_port *port = &inventory->rdma.ports[i];

            targets.ports[node][i] =
                (struct port_target){.own_gid = port->link_layer == LINK_ETHERNET ? nccl_gid(inventory, port) : 0,
                                     .forbidden = lists_port(&step->options.forbidden, port)};
        }
    }
    pair_ports(arena, step, &targets);
    rank_positions(step, &targets);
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

        if (!port_is_active(&rdma->ports[i]) || target->rail == 0)
            continue;
        struct peer_port *entry = ARENA_PUSH(arena, peer_info->ports, peer_info->port_count);
        *entry =
            (struct peer_port){(uint32_t)i, target->rail, target->own_gid, rdma->ports[i].link_layer == LINK_ETHERNET,
                               targets->positions[target->rail - 1].standby};
        list_gids(arena, &rdma->ports[i], entry);
    }
    libfabric_peer_info(arena, step, peer_info);
}
