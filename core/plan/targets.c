#include "core/plan/targets.h"

#include "core/util/string.h"

#include <stdlib.h>

static enum endpoint_status initial_status(const struct options *options, const struct inventory *inventory,
                                           size_t endpoint)
{
    const struct address *address = &inventory->endpoints[endpoint].address;
    const struct interface *interface = endpoint_interface(inventory, endpoint);

    if (interface->loopback || address_is_loopback(address))
        return ENDPOINT_LOOPBACK;
    if (lists_endpoint(&options->forbidden, inventory, endpoint))
        return ENDPOINT_FORBIDDEN;
    if (address_needs_scope(address))
        return ENDPOINT_UNTESTED;
    return interface->carrier ? ENDPOINT_PROBED : ENDPOINT_NO_CARRIER;
}

bool is_untested(const struct endpoint_target *target)
{
    return target->status == ENDPOINT_UNTESTED || target->status == ENDPOINT_FORBIDDEN;
}

static bool can_be_on_network(enum endpoint_status status)
{
    return status != ENDPOINT_LOOPBACK && status != ENDPOINT_UNTESTED && status != ENDPOINT_FORBIDDEN;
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
static void mark_duplicates(const struct step *step, const struct targets *targets, struct holder *holders,
                            size_t count)
{
    if (count > 0)
        qsort(holders, count, sizeof *holders, compare_holders);
    for (size_t first = 0, end = 0; first < count; first = end) {
        const char *host = step->nodes[holders[first].node].inventory.host_id;
        size_t other_node = NONE;

        for (end = first; end < count && address_equal(holders[first].address, holders[end].address); end++)
            if (other_node == NONE && !streq(step->nodes[holders[end].node].inventory.host_id, host))
                other_node = holders[end].node;
        for (size_t i = first; other_node != NONE && i < end; i++) {
            struct endpoint_target *target = &targets->endpoints[holders[i].node][holders[i].endpoint];

            target->status = ENDPOINT_DUPLICATE;
            target->twin = i == first ? other_node : holders[first].node;
        }
    }
}

static void classify_endpoints(struct arena *arena, const struct step *step, struct targets *targets)
{
    struct holder *holders = NULL;
    size_t holder_count = 0;

    targets->endpoints = ARENA_NEW(arena, struct endpoint_target *, step->node_count);
    for (size_t node = 0; node < step->node_count; node++) {
        const struct inventory *inventory = &step->nodes[node].inventory;

        targets->endpoints[node] = ARENA_NEW(arena, struct endpoint_target, inventory->endpoint_count);
        for (size_t i = 0; i < inventory->endpoint_count; i++) {
            targets->endpoints[node][i] =
                (struct endpoint_target){initial_status(&step->options, inventory, i), NONE, NONE};
            if (can_be_on_network(targets->endpoints[node][i].status))
                *ARENA_PUSH(arena, holders, holder_count) = (struct holder){&inventory->endpoints[i].address, node, i};
        }
    }
    mark_duplicates(step, targets, holders, holder_count);
    for (size_t node = 0; node < step->node_count; node++)
        for (size_t i = 0, probed = 0; i < step->nodes[node].inventory.endpoint_count; i++)
            if (targets->endpoints[node][i].status == ENDPOINT_PROBED && ++probed > MAX_PROBED_ENDPOINTS)
                targets->endpoints[node][i].status = ENDPOINT_UNTESTED;
}

/* Why two endpoints may be on one network. A name alone suggests a routed one, with a subnet for each rack. */
enum likeness { UNLIKE, SAME_NAME, SAME_SUBNET, SAME_SUBNET_AND_NAME };

static enum likeness compare_endpoints(const struct inventory *a, size_t i, const struct inventory *b, size_t j)
{
    const struct address *first = &a->endpoints[i].address, *second = &b->endpoints[j].address;

    if (first->family != second->family)
        return UNLIKE;
    const bool name = streq(endpoint_interface(a, i)->name, endpoint_interface(b, j)->name);
    if (address_within(first, second) && address_within(second, first))
        return name ? SAME_SUBNET_AND_NAME : SAME_SUBNET;
    return name ? SAME_NAME : UNLIKE;
}

static bool is_free(const struct endpoint_target *target)
{
    return target->network == NONE && can_be_on_network(target->status);
}

/* Fills `members` behind the first, each with the endpoint most like the first or the one before it. */
static bool find_members(const struct step *step, const struct targets *targets, enum likeness least, size_t *members)
{
    for (size_t node = 1; node < step->node_count; node++) {
        const struct inventory *inventory = &step->nodes[node].inventory;
        enum likeness best = UNLIKE;

        for (size_t i = 0; i < inventory->endpoint_count && best != SAME_SUBNET_AND_NAME; i++) {
            if (!is_free(&targets->endpoints[node][i]))
                continue;
            const enum likeness to_first = compare_endpoints(&step->nodes[0].inventory, members[0], inventory, i);
            const enum likeness to_last =
                compare_endpoints(&step->nodes[node - 1].inventory, members[node - 1], inventory, i);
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

static void find_networks(struct arena *arena, const struct step *step, struct targets *targets, enum likeness least)
{
    size_t *members = ARENA_NEW(arena, size_t, step->node_count);

    for (size_t seed = 0; seed < step->nodes[0].inventory.endpoint_count; seed++) {
        members[0] = seed;
        if (!is_free(&targets->endpoints[0][seed]) || !find_members(step, targets, least, members))
            continue;
        for (size_t node = 0; node < step->node_count; node++)
            targets->endpoints[node][members[node]].network = targets->network_count;
        *ARENA_PUSH(arena, targets->networks, targets->network_count) = members;
        members = ARENA_NEW(arena, size_t, step->node_count);
    }
}

struct targets find_targets(struct arena *arena, const struct step *step)
{
    struct targets targets = {.one_host = true};

    for (size_t node = 1; node < step->node_count; node++)
        targets.one_host &= streq(step->nodes[node].inventory.host_id, step->nodes[0].inventory.host_id);
    classify_endpoints(arena, step, &targets);
    targets.rails = find_rdma_targets(arena, step);
    for (enum likeness least = SAME_SUBNET_AND_NAME; !targets.one_host && least != UNLIKE; least--)
        find_networks(arena, step, &targets, least);
    return targets;
}

struct peer_info targets_peer_info(struct arena *arena, const struct step *step, const struct targets *targets,
                                   size_t node)
{
    const struct inventory *inventory = &step->nodes[node].inventory;
    struct peer_info peer_info = {
        .node = (uint32_t)node,
        .name = inventory->name,
        .hostname = inventory->hostname,
        .probe_port = inventory->probe_port,
        .master_port = inventory->master_port,
    };

    for (size_t i = 0; i < inventory->endpoint_count; i++) {
        const struct endpoint_target *target = &targets->endpoints[node][i];

        if (target->status == ENDPOINT_PROBED)
            *ARENA_PUSH(arena, peer_info.addresses, peer_info.address_count) = (struct peer_address){
                .address = inventory->endpoints[i].address,
                .endpoint = (uint32_t)i,
                .interface = (uint32_t)inventory->endpoints[i].interface,
                .network = target->network == NONE ? 0 : (uint32_t)target->network + 1,
                .mtu = endpoint_interface(inventory, i)->mtu,
                .speed = endpoint_interface(inventory, i)->speed,
            };
    }
    rdma_targets_peer_info(arena, step, &targets->rails, &peer_info);
    return peer_info;
}
