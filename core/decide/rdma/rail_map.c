#include "core/decide/rdma/rail_map.h"

#include "core/base/string.h"
#include "core/decide/site_lists.h"

#include <string.h>
#include <strings.h>

uint32_t nccl_gid(const struct survey *survey, const struct rdma_port *port, uint8_t family)
{
    const char *range_text = survey_value(survey, "NCCL_IB_ADDR_RANGE");
    const bool wants_v2 = !streq(survey_value(survey, "NCCL_IB_ROCE_VERSION_NUM"), "1");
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

static uint32_t own_gid(const struct survey *survey, const struct rdma_port *port)
{
    uint64_t given = 0;

    if (port->link_layer == LINK_INFINIBAND)
        return 0;
    if (parse_number(survey_value(survey, "NCCL_IB_GID_INDEX"), UINT32_MAX, &given) ||
        (survey->nccl_version && strverscmp(survey->nccl_version, "2.21") < 0))
        return port_gid(port, (uint32_t)given) ? (uint32_t)given : NO_GID;
    return nccl_gid(survey, port, streq(survey_value(survey, "NCCL_IB_ADDR_FAMILY"), "AF_INET6") ? AF_INET6 : AF_INET);
}

static bool share_subnet(const struct survey *survey, const struct rdma_port *port, const struct rdma_port *other)
{
    for (size_t i = 0; port->link_layer == LINK_ETHERNET && i < port->gid_count; i++) {
        const size_t endpoint =
            address_needs_scope(&port->gids[i].address) ? NONE : survey_find_endpoint(survey, &port->gids[i].address);

        for (size_t j = 0; endpoint != NONE && j < other->gid_count; j++)
            if (address_within(&other->gids[j].address, &survey->endpoints[endpoint].address))
                return true;
    }
    return false;
}

enum likeness { UNLIKE, SAME_LAYER, SAME_RATE, SAME_NAME, SAME_SUBNET, SAME_SUBNET_AND_NAME };

static enum likeness compare_ports(const struct survey *survey, const struct rdma_port *port,
                                   const struct rdma_port *other)
{
    if (!port_is_active(port) || !port_is_active(other) || port->link_layer != other->link_layer)
        return UNLIKE;
    const bool name = port->number == other->number && streq(port->device, other->device);

    if (share_subnet(survey, port, other))
        return name ? SAME_SUBNET_AND_NAME : SAME_SUBNET;
    return name ? SAME_NAME : port->rate == other->rate ? SAME_RATE : SAME_LAYER;
}

static void match_to_reference(const struct survey *survey, const struct rdma_survey *reference,
                               struct port_spot *spots)
{
    bool taken[MAX_RDMA_PORTS] = {false};

    for (enum likeness least = SAME_SUBNET_AND_NAME; least != UNLIKE; least--) {
        for (size_t i = 0; i < survey->rdma.port_count; i++) {
            for (size_t j = 0; spots[i].rail == 0 && !spots[i].forbidden && j < reference->port_count; j++) {
                if (!taken[j] && compare_ports(survey, &survey->rdma.ports[i], &reference->ports[j]) >= least) {
                    taken[j] = true;
                    spots[i].rail = (uint32_t)j + 1;
                }
            }
        }
    }
}

static const char *foreign_fabric(struct arena *arena, const struct survey *survey)
{
    const char *net = survey_value(survey, "NCCL_NET"), *plugin = survey_value(survey, "NCCL_NET_PLUGIN");

    if (net && strcasecmp(net, "IB") != 0 && strcasecmp(net, "Socket") != 0)
        return arena_format(arena, "NCCL_NET=%.40s is in use", net);
    if (!net && (plugin ? !streq(plugin, "none") : survey->nccl_plugin != NULL))
        return arena_format(arena, "the NCCL network plugin %.100s is in use", plugin ? plugin : survey->nccl_plugin);
    if (survey->has_slingshot)
        return "Slingshot has no verbs";
    for (const struct rdma_port *port = survey->rdma.ports; port < survey->rdma.ports + survey->rdma.port_count; port++)
        if (port->link_layer == LINK_OTHER && !port_is_down(port))
            return arena_format(arena, "%s is neither InfiniBand nor RoCE, or its state is unknown", port->device);
    return NULL;
}

static const char *why_untested(const struct survey *survey)
{
    for (size_t i = 0; i < survey->rdma.port_count; i++)
        if (!*survey->rdma.ports[i].state)
            return "the state of a port cannot be read";
    return survey->rdma.untested;
}

struct rail_map rail_map_draw(struct arena *arena, const struct step *step)
{
    struct rail_map map = {.spots = ARENA_NEW(arena, struct port_spot *, step->node_count)};
    size_t most = 0;

    for (size_t node = 0; node < step->node_count; node++) {
        const struct survey *survey = &step->nodes[node].survey;
        const char *foreign = foreign_fabric(arena, survey);
        size_t active = 0;

        for (size_t i = 0; i < survey->rdma.port_count; i++)
            active += port_is_active(&survey->rdma.ports[i]);
        if (active > most) {
            most = active;
            map.reference = node;
        }
        if (!map.untested && (map.untested = foreign ? foreign : why_untested(survey)))
            map.untested_node = node;
        map.foreign |= foreign != NULL;
    }
    for (size_t node = 0; node < step->node_count; node++) {
        const struct survey *survey = &step->nodes[node].survey;

        map.spots[node] = ARENA_NEW(arena, struct port_spot, survey->rdma.port_count);
        for (size_t i = 0; i < survey->rdma.port_count; i++)
            map.spots[node][i] =
                (struct port_spot){.own_gid = own_gid(survey, &survey->rdma.ports[i]),
                                   .forbidden = lists_port(&step->options.forbidden, &survey->rdma.ports[i])};
        match_to_reference(survey, &step->nodes[map.reference].survey.rdma, map.spots[node]);
    }
    return map;
}

/* GIDs of one kind can reach each other. A port offers its first two IPv4 ones, and its first of each other kind. */
static void list_gids(struct arena *arena, const struct rdma_port *port, struct card_port *entry)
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
                *ARENA_PUSH(arena, entry->gids, entry->gid_count) = (struct card_gid){gid->index, kind};
        }
    }
}

void rail_map_card(struct arena *arena, const struct step *step, const struct rail_map *map, struct card *card)
{
    const struct rdma_survey *rdma = &step->nodes[card->node].survey.rdma;

    for (size_t i = 0; !map->untested && i < rdma->port_count; i++) {
        const struct port_spot *spot = &map->spots[card->node][i];

        if (!port_is_active(&rdma->ports[i]) || spot->forbidden)
            continue;
        struct card_port *entry = ARENA_PUSH(arena, card->ports, card->port_count);
        *entry = (struct card_port){(uint32_t)i, spot->rail, spot->own_gid, rdma->ports[i].link_layer == LINK_ETHERNET};
        list_gids(arena, &rdma->ports[i], entry);
    }
}
