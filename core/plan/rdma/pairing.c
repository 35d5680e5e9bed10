/* Pairs the nodes' ports by subnet, PCI position and GPU. Names differ between nodes, so they are never used. */
#include "core/plan/rdma/targets.h"

#include "core/util/string.h"

enum trait_bit { SUBNET = 1, PCI_ADDRESS = 2, PCI_ORDER = 4, RATE = 8, GPU = 16 };

/* The strongest evidence first. The probes correct a wrong guess. */
static const unsigned required_traits[] = {
    SUBNET | PCI_ORDER,
    SUBNET | PCI_ADDRESS,
    SUBNET,
    PCI_ADDRESS | PCI_ORDER | RATE,
    GPU | RATE,
    PCI_ADDRESS | RATE,
    PCI_ORDER | RATE,
    PCI_ADDRESS | PCI_ORDER,
    GPU,
    RATE,
    PCI_ADDRESS,
    PCI_ORDER,
    0,
};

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

static bool has_traits(const struct inventory *inventory, const struct rdma_port *port, const struct position *position,
                       unsigned traits)
{
    const struct rdma_inventory *own = &inventory->rdma, *others = &position->inventory->rdma;
    const struct rdma_port *other = position->port;

    return port->link_layer == other->link_layer &&
           (!(traits & PCI_ORDER) ||
            (own->port_count == others->port_count && port - own->ports == other - others->ports)) &&
           (!(traits & RATE) || port->rate == other->rate) &&
           (!(traits & GPU) || (port->gpu != 0 && port->gpu == other->gpu)) &&
           (!(traits & PCI_ADDRESS) || (port->pci && streq(port->pci, other->pci) && port->number == other->number)) &&
           (!(traits & SUBNET) || share_subnet(inventory, port, other));
}

static bool needs_position(const struct rdma_port *port, const struct port_target *target)
{
    return target->rail == 0 && !target->forbidden && port->link_layer != LINK_OTHER;
}

/* A port that is down has a position too, so that it does not shift the others. */
static void pair_node(struct arena *arena, const struct inventory *inventory, struct port_target *ports,
                      struct rdma_targets *targets)
{
    const struct rdma_inventory *rdma = &inventory->rdma;
    bool taken[MAX_RDMA_PORTS] = {false};

    for (size_t pass = 0; pass < COUNT_OF(required_traits); pass++) {
        for (size_t i = 0; i < rdma->port_count; i++) {
            for (size_t j = 0; needs_position(&rdma->ports[i], &ports[i]) && j < targets->position_count; j++) {
                if (!taken[j] &&
                    has_traits(inventory, &rdma->ports[i], &targets->positions[j], required_traits[pass])) {
                    taken[j] = true;
                    ports[i].rail = (uint32_t)j + 1;
                }
            }
        }
    }
    for (size_t i = 0; i < rdma->port_count && targets->position_count < MAX_RDMA_PORTS; i++) {
        if (needs_position(&rdma->ports[i], &ports[i])) {
            *ARENA_PUSH(arena, targets->positions, targets->position_count) =
                (struct position){inventory, &rdma->ports[i]};
            ports[i].rail = (uint32_t)targets->position_count;
        }
    }
}

static size_t count_active(const struct rdma_inventory *rdma)
{
    size_t count = 0;

    for (size_t i = 0; i < rdma->port_count; i++)
        count += port_is_active(&rdma->ports[i]);
    return count;
}

/* The node with the most active ports goes first, and so defines most positions. */
void pair_ports(struct arena *arena, const struct step *step, struct rdma_targets *targets)
{
    size_t first = 0, most = 0;

    for (size_t node = 0; node < step->node_count; node++) {
        const size_t active = count_active(&step->nodes[node].inventory.rdma);

        first = active > most ? node : first;
        most = LARGER(most, active);
    }
    for (size_t i = 0; i < step->node_count; i++) {
        const size_t node = (first + i) % step->node_count;

        pair_node(arena, &step->nodes[node].inventory, targets->ports[node], targets);
    }
}
