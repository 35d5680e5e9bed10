/* What is measured, in which rounds, and what a link is compared with. */
#include "core/check/check.h"

#include <stdlib.h>

/* A round robin: in round r, two nodes meet if their numbers add up to r. The last takes whoever is left alone. */
static size_t partner_in(size_t round, size_t node, size_t node_count)
{
    const size_t circle = rounds_for_all_pairs(node_count);

    if (circle == 0)
        return node;
    if (node == circle)
        return round * ((circle + 1) / 2) % circle;
    const size_t partner = (round + circle - node) % circle;
    return partner == node && circle < node_count ? circle : partner;
}

/* Spread evenly, and in pairs of neighbours: two rounds that follow each other connect all the nodes. */
static size_t sampled_round(size_t index, size_t rounds, size_t all)
{
    return rounds == all ? index : (index - index % 2) * all / rounds + index % 2;
}

static uint32_t quantile(uint32_t *numbers, size_t count, size_t percent)
{
    if (count == 0)
        return 0;
    qsort(numbers, count, sizeof *numbers, compare_uint32);
    return numbers[SMALLER(count * percent / 100, count - 1)];
}

static uint32_t usual_speed(struct arena *arena, const struct step *step, const struct network *ip)
{
    uint32_t *speeds = ARENA_NEW(arena, uint32_t, step->node_count);

    for (size_t node = 0; node < step->node_count; node++)
        speeds[node] = endpoint_interface(&step->nodes[node].inventory, ip->endpoints[node])->speed;
    return quantile(speeds, step->node_count, 50);
}

/* A probe that failed after its full timeout is not repeated. */
static bool probe_failed(const struct step *step, const struct network *ip, const struct link *link)
{
    const struct probe_results *results = &step->nodes[link->from].probe_results;

    for (const struct probe_failure *failure = results->failures;
         failure && failure < results->failures + results->failure_count; failure++)
        if (failure->node == link->to && failure->endpoint == ip->endpoints[link->to] && failure->path == PATH_ROUTED)
            return step->probed_ms >= step->timeout_ms;
    return false;
}

static void add_network(struct check *check, struct tested_network network)
{
    const size_t count = check->step->node_count, all = rounds_for_all_pairs(count);

    network.link_count = check->rounds * count;
    network.links = ARENA_NEW(check->arena, struct link, network.link_count);
    for (size_t i = 0; i < network.link_count; i++) {
        struct link *link = &network.links[i];

        link->from = (uint32_t)(i % count);
        link->to = (uint32_t)partner_in(sampled_round(i / count, check->rounds, all), link->from, count);
        if (network.ip && probe_failed(check->step, network.ip, link))
            link->best.result = MEASUREMENT_FAILED;
    }
    *ARENA_PUSH(check->arena, check->networks, check->network_count) = network;
    check->slots_planned += 2 * check->rounds;
}

static bool shares_a_network(const struct check *check, const struct network *ip)
{
    const struct inventory *first = &check->step->nodes[0].inventory;

    for (const struct tested_network *network = check->networks;
         network && network < check->networks + check->network_count; network++)
        if (endpoint_interface(first, network->ip->endpoints[0]) == endpoint_interface(first, ip->endpoints[0]))
            return true;
    return false;
}

struct check plan_check(struct arena *arena, const struct step *step, const struct plan *plan, size_t most_rounds)
{
    struct check check = {arena, step, SMALLER(most_rounds, rounds_for_all_pairs(step->node_count)),
                          .lost = ARENA_NEW(arena, bool, step->node_count)};

    /* An interface counts once, by its chosen address if it has one. A network on which no probe passed is not
     * measured. */
    for (int chosen = 1; chosen >= 0 && check.rounds > 0; chosen--) {
        for (size_t i = 0; i < plan->network_count; i++) {
            const struct network *ip = &plan->networks[i];

            if (ip->chosen == chosen && ip->wanted && ip->passed_somewhere && !ip->is_direct_links &&
                !shares_a_network(&check, ip))
                add_network(&check,
                            (struct tested_network){ip->name, ip, NULL, usual_speed(arena, step, ip), ip->chosen});
        }
    }
    for (size_t i = 0; check.rounds > 0 && i < plan->rail_count; i++)
        if (plan->rails[i].passed)
            add_network(&check, (struct tested_network){plan->rails[i].name, NULL, &plan->rails[i], plan->rails[i].rate,
                                                        plan->rails[i].chosen});
    return check;
}

/* The upper quartile. Where most links are far below the best, as with two slow nodes of four, the good ones. */
void set_reference_rate(const struct check *check, struct tested_network *network)
{
    enum { FAR = 4 };
    struct arena scratch = {0};
    uint32_t *rates = ARENA_NEW(&scratch, uint32_t, network->link_count),
             *trips = ARENA_NEW(&scratch, uint32_t, network->link_count);
    size_t count = 0, held = 0;

    for (const struct link *link = network->links; link < network->links + network->link_count; link++) {
        if (link->best.result == MEASUREMENT_TAKEN && !link_is_lost(check, link)) {
            trips[count] = link->best.round_trip_ns;
            rates[count++] = link->best.kbps;
        }
    }
    const uint32_t best = quantile(rates, count, 100);
    for (const struct link *link = network->links; link < network->links + network->link_count; link++)
        held += link->best.result == MEASUREMENT_TAKEN && !link->best.cpu_bound && link->best.kbps < best / FAR;
    held = SMALLER(held, count - (count > 0));

    network->typical =
        (struct measurement){count ? MEASUREMENT_TAKEN : MEASUREMENT_UNTESTED, quantile(rates + held, count - held, 75),
                             quantile(trips, count - held, 50)};
    /* A few nodes with faster NICs do not make the others slow. */
    network->reference_kbps = network->declared_mbps
                                  ? (uint32_t)SMALLER(network->typical.kbps, 1000 * (uint64_t)network->declared_mbps)
                                  : network->typical.kbps;
    arena_free(&scratch);
}

/* A launch leaves a network out because of one slow node. So what counts is what it would be without the fault. */
static bool is_outranked(const struct tested_network *network, const struct tested_network *by)
{
    if (network->ip->preferred != by->ip->preferred)
        return by->ip->preferred;
    if (network->declared_mbps && by->declared_mbps && network->declared_mbps != by->declared_mbps)
        return network->declared_mbps < by->declared_mbps;
    if (LARGER(network->reference_kbps, by->reference_kbps) / RATE_GAP >
        SMALLER(network->reference_kbps, by->reference_kbps))
        return network->reference_kbps < by->reference_kbps;
    return by->chosen && looks_like_fabric(by->name) && !looks_like_fabric(network->name);
}

void mark_used_networks(struct check *check)
{
    for (size_t i = 0; i < check->network_count; i++) {
        struct tested_network *network = &check->networks[i];

        network->is_used = network->chosen || network->ip;
        for (size_t j = 0; !network->chosen && network->is_used && j < check->network_count; j++)
            network->is_used = !check->networks[j].ip || !is_outranked(network, &check->networks[j]);
    }
}
