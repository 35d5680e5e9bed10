#include "core/decide/map.h"

#include "core/base/string.h"
#include "core/decide/site_lists.h"

#include <stdlib.h>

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

static enum standing first_look(const struct options *options, const struct survey *survey, size_t endpoint)
{
    const struct address *address = &survey->endpoints[endpoint].address;
    const struct interface *interface = endpoint_interface(survey, endpoint);

    if (interface->loopback || address_is_loopback(address))
        return STANDING_LOOPBACK;
    if (lists_endpoint(&options->forbidden, survey, endpoint))
        return STANDING_FORBIDDEN;
    if (address_needs_scope(address))
        return STANDING_UNTESTED;
    return interface->carrier ? STANDING_PROBED : STANDING_NO_CARRIER;
}

bool is_untested(const struct spot *spot)
{
    return spot->standing == STANDING_UNTESTED || spot->standing == STANDING_FORBIDDEN;
}

static bool can_be_on_network(enum standing standing)
{
    return standing != STANDING_LOOPBACK && standing != STANDING_UNTESTED && standing != STANDING_FORBIDDEN;
}

struct holder {
    const struct address *address;
    size_t node, endpoint;
};

static int compare_holders(const void *left, const void *right)
{
    const struct holder *a = left, *b = right;
    const int order = address_compare(a->address, b->address);

    return order ? order : (a->node > b->node) - (a->node < b->node);
}

/* A node that holds a peer's address itself would only ever connect to itself. */
static void mark_duplicates(const struct step *step, const struct map *map, struct holder *holders, size_t count)
{
    if (count > 0)
        qsort(holders, count, sizeof *holders, compare_holders);
    for (size_t first = 0, end = 0; first < count; first = end) {
        const char *host = step->nodes[holders[first].node].survey.host_id;
        size_t stranger = NONE;

        for (end = first; end < count && address_equal(holders[first].address, holders[end].address); end++)
            if (stranger == NONE && !streq(step->nodes[holders[end].node].survey.host_id, host))
                stranger = holders[end].node;
        for (size_t i = first; stranger != NONE && i < end; i++) {
            struct spot *spot = &map->spots[holders[i].node][holders[i].endpoint];

            spot->standing = STANDING_DUPLICATE;
            spot->twin = i == first ? stranger : holders[first].node;
        }
    }
}

static void mark_standings(struct arena *arena, const struct step *step, struct map *map)
{
    struct holder *holders = NULL;
    size_t holder_count = 0;

    map->spots = ARENA_NEW(arena, struct spot *, step->node_count);
    for (size_t node = 0; node < step->node_count; node++) {
        const struct survey *survey = &step->nodes[node].survey;

        map->spots[node] = ARENA_NEW(arena, struct spot, survey->endpoint_count);
        for (size_t i = 0; i < survey->endpoint_count; i++) {
            map->spots[node][i] = (struct spot){first_look(&step->options, survey, i), NONE, NONE};
            if (can_be_on_network(map->spots[node][i].standing))
                *ARENA_PUSH(arena, holders, holder_count) = (struct holder){&survey->endpoints[i].address, node, i};
        }
    }
    mark_duplicates(step, map, holders, holder_count);
    for (size_t node = 0; node < step->node_count; node++)
        for (size_t i = 0, probed = 0; i < step->nodes[node].survey.endpoint_count; i++)
            if (map->spots[node][i].standing == STANDING_PROBED && ++probed > MAX_PROBED_ENDPOINTS)
                map->spots[node][i].standing = STANDING_UNTESTED;
}

/* Why two endpoints may be on one network. A name alone is the sign of a routed one, with a subnet for each rack. */
enum likeness { UNLIKE, SAME_NAME, SAME_SUBNET, SAME_SUBNET_AND_NAME };

static enum likeness compare_endpoints(const struct survey *a, size_t i, const struct survey *b, size_t j)
{
    const struct address *first = &a->endpoints[i].address, *second = &b->endpoints[j].address;

    if (first->family != second->family)
        return UNLIKE;
    const bool name = streq(endpoint_interface(a, i)->name, endpoint_interface(b, j)->name);
    if (address_within(first, second) && address_within(second, first))
        return name ? SAME_SUBNET_AND_NAME : SAME_SUBNET;
    return name ? SAME_NAME : UNLIKE;
}

static bool is_free(const struct spot *spot)
{
    return spot->network == NONE && can_be_on_network(spot->standing);
}

/* Fills `members` behind the first, each with the endpoint most like the first or the one before it. */
static bool find_members(const struct step *step, const struct map *map, enum likeness least, size_t *members)
{
    for (size_t node = 1; node < step->node_count; node++) {
        const struct survey *survey = &step->nodes[node].survey;
        enum likeness best = UNLIKE;

        for (size_t i = 0; i < survey->endpoint_count && best != SAME_SUBNET_AND_NAME; i++) {
            if (!is_free(&map->spots[node][i]))
                continue;
            const enum likeness to_first = compare_endpoints(&step->nodes[0].survey, members[0], survey, i);
            const enum likeness to_last =
                compare_endpoints(&step->nodes[node - 1].survey, members[node - 1], survey, i);
            if (LARGER(to_first, to_last) > best) {
                best = LARGER(to_first, to_last);
                members[node] = i;
            }
        }
        if (best < least)
            return false;
    }
    return true;
}

static void find_networks(struct arena *arena, const struct step *step, struct map *map, enum likeness least)
{
    size_t *members = ARENA_NEW(arena, size_t, step->node_count);

    for (size_t seed = 0; seed < step->nodes[0].survey.endpoint_count; seed++) {
        members[0] = seed;
        if (!is_free(&map->spots[0][seed]) || !find_members(step, map, least, members))
            continue;
        for (size_t node = 0; node < step->node_count; node++)
            map->spots[node][members[node]].network = map->network_count;
        *ARENA_PUSH(arena, map->networks, map->network_count) = members;
        members = ARENA_NEW(arena, size_t, step->node_count);
    }
}

struct map map_draw(struct arena *arena, const struct step *step)
{
    struct map map = {.one_host = true};

    for (size_t node = 1; node < step->node_count; node++)
        map.one_host &= streq(step->nodes[node].survey.host_id, step->nodes[0].survey.host_id);
    mark_standings(arena, step, &map);
    map.rails = rail_map_draw(arena, step);
    for (enum likeness least = SAME_SUBNET_AND_NAME; !map.one_host && least != UNLIKE; least--)
        find_networks(arena, step, &map, least);
    return map;
}

struct card map_card(struct arena *arena, const struct step *step, const struct map *map, size_t node)
{
    const struct survey *survey = &step->nodes[node].survey;
    struct card card = {
        .node = (uint32_t)node,
        .name = survey->name,
        .hostname = survey->hostname,
        .probe_port = survey->probe_port,
        .master_port = survey->master_port,
    };

    for (size_t i = 0; i < survey->endpoint_count; i++) {
        const struct spot *spot = &map->spots[node][i];

        if (spot->standing == STANDING_PROBED)
            *ARENA_PUSH(arena, card.addresses, card.address_count) = (struct card_address){
                .address = survey->endpoints[i].address,
                .endpoint = (uint32_t)i,
                .interface = (uint32_t)survey->endpoints[i].interface,
                .network = spot->network == NONE ? 0 : (uint32_t)spot->network + 1,
                .mtu = endpoint_interface(survey, i)->mtu,
                .speed = endpoint_interface(survey, i)->speed,
            };
    }
    rail_map_card(arena, step, &map->rails, &card);
    return card;
}
