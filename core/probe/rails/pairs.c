/*
 * Every peer is probed on the ports that the coordinator has paired. The first two nodes also probe from each rail to
 * the next, which shows the fabrics. Only a failure leads to more probes.
 */
#include "core/probe/rails/rails.h"

static struct rdma_probe *find_probe(const struct rail_peer *peer, struct rdma_end from, struct rdma_end to)
{
    for (size_t i = 0; i < peer->probe_count; i++)
        if (same_end(peer->probes[i]->outcome.from, from) && same_end(peer->probes[i]->outcome.to, to))
            return peer->probes[i];
    return NULL;
}

/* Rails are traced from each node to the next, so that peer gets the full search. */
static bool has_room(const struct rail_peer *peer)
{
    enum { MAX_TO_NEXT_NODE = 384, MAX_TO_OTHERS = 32 };
    const struct peer_info *self = peer->prober->self;

    return peer->probe_count <
           self->port_count + (peer->info->node == self->node + 1 ? MAX_TO_NEXT_NODE : MAX_TO_OTHERS);
}

static void add_probe(struct rail_peer *peer, struct rdma_end from, struct rdma_end to, enum probe_role role,
                      bool standby)
{
    const bool has_gids = from.gid != NO_GID && to.gid != NO_GID;

    if (role != ROLE_EXPECTED && (!has_gids || !has_room(peer) || find_probe(peer, from, to)))
        return;
    struct rdma_probe *probe = ARENA_NEW(peer->prober->arena, struct rdma_probe, 1);

    *probe = (struct rdma_probe){
        peer, {peer->info->node, from, to, has_gids ? RDMA_UNTESTED : RDMA_NO_GID}, role, standby, .tries = !has_gids};
    *ARENA_PUSH(peer->prober->arena, peer->probes, peer->probe_count) = probe;
}

static struct rdma_end job_end(const struct peer_port *port)
{
    return (struct rdma_end){port->port, port->own_gid};
}

struct ports {
    const struct peer_port *items;
    size_t count;
};

static struct ports ports_of(const struct rail_peer *peer, bool own)
{
    const struct peer_info *node = own ? peer->prober->self : peer->info;

    return peer->transport == TRANSPORT_VERBS ? (struct ports){node->ports, node->port_count}
                                              : (struct ports){node->domains, node->domain_count};
}

static const struct peer_port *port_on_rail(struct ports ports, uint32_t rail)
{
    for (size_t i = 0; rail != 0 && i < ports.count; i++)
        if (ports.items[i].rail == rail)
            return &ports.items[i];
    return NULL;
}

static bool tests_wiring(const struct rail_peer *peer)
{
    return peer->transport == TRANSPORT_VERBS && peer->info->node == 1;
}

void add_first_probes(struct rail_peer *peer)
{
    const struct ports own = ports_of(peer, true), others = ports_of(peer, false);
    const struct peer_port *previous = NULL;

    for (const struct peer_port *port = own.items; port < own.items + own.count; port++) {
        const struct peer_port *other = port_on_rail(others, port->rail);

        if (!other)
            continue;
        add_probe(peer, job_end(port), job_end(other), ROLE_EXPECTED, port->standby);
        if (port->standby || !tests_wiring(peer))
            continue;
        if (previous && previous->ethernet == other->ethernet)
            add_probe(peer, job_end(previous), job_end(other), ROLE_WIRING, false);
        previous = port;
    }
}

void add_other_gids(struct rdma_probe *expected)
{
    struct rail_peer *peer = expected->peer;
    const struct peer_port *own = ports_of(peer, true).items;

    while (own->port != expected->outcome.from.port)
        own++;
    const struct peer_port *other = port_on_rail(ports_of(peer, false), own->rail);

    expected->has_alternatives = true;
    for (size_t i = 0; i < own->gid_count; i++)
        for (size_t j = 0; j < other->gid_count; j++)
            if (own->gids[i].kind == other->gids[j].kind)
                add_probe(peer, (struct rdma_end){own->port, own->gids[i].index},
                          (struct rdma_end){other->port, other->gids[j].index}, ROLE_ALTERNATIVE, own->standby);
}

static bool has_passed(const struct rail_peer *peer, const struct peer_port *own, const struct peer_port *other)
{
    const struct rdma_probe *probe = own && other ? find_probe(peer, job_end(own), job_end(other)) : NULL;

    return probe && probe->outcome.result == RDMA_PASSED;
}

static bool rail_has_passed(const struct rail_peer *peer, uint32_t rail)
{
    return has_passed(peer, port_on_rail(ports_of(peer, true), rail), port_on_rail(ports_of(peer, false), rail));
}

/* Rails that reach each other need only one of them probed against the rest. */
static bool is_reached_from_another_rail(const struct rail_peer *peer, uint32_t rail)
{
    const struct ports own = ports_of(peer, true);
    const struct peer_port *other = port_on_rail(ports_of(peer, false), rail);

    for (const struct peer_port *port = own.items; port < own.items + own.count && port->rail != rail; port++)
        if (has_passed(peer, port, other) && rail_has_passed(peer, port->rail))
            return true;
    return false;
}

struct candidate {
    const struct peer_port *port;
    bool works;
};

static size_t find_candidates(const struct rail_peer *peer, bool own, struct candidate candidates[MAX_RDMA_PORTS])
{
    const struct ports ports = ports_of(peer, own);
    size_t count = 0;

    for (const struct peer_port *port = ports.items; port < ports.items + ports.count; port++) {
        const bool works = rail_has_passed(peer, port->rail);

        if (!port->standby && (!works || (tests_wiring(peer) && !is_reached_from_another_rail(peer, port->rail))))
            candidates[count++] = (struct candidate){port, works};
    }
    return count;
}

/* Ports at nearby positions come first, since the number of probes is limited. */
void add_other_ports(struct rail_peer *peer)
{
    struct candidate own[MAX_RDMA_PORTS], others[MAX_RDMA_PORTS];
    const size_t own_count = find_candidates(peer, true, own), other_count = find_candidates(peer, false, others);

    peer->has_searched = true;
    for (size_t turn = 0; peer->transport == TRANSPORT_VERBS && turn < other_count; turn++) {
        const size_t offset = turn % 2 ? (turn + 1) / 2 : other_count - turn / 2;

        for (size_t i = 0; i < own_count; i++) {
            const struct candidate *other = &others[(i + offset) % other_count];

            if (own[i].port->ethernet == other->port->ethernet)
                add_probe(peer, job_end(own[i].port), job_end(other->port),
                          own[i].works || other->works ? ROLE_WIRING : ROLE_ALTERNATIVE, false);
        }
    }
}
