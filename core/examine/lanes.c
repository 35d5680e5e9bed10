/* What is measured, in which rounds, and what a link is held to. */
#include "core/examine/examination.h"

#include <stdlib.h>

size_t rounds_for_all_pairs(size_t node_count)
{
    return node_count < 2 ? 0 : node_count - 1 + node_count % 2;
}

/* A round robin: in round r, two nodes meet if their numbers add up to r. The last takes whoever is left alone. */
static size_t partner_in(size_t round, size_t node, size_t node_count)
{
    const size_t circle = rounds_for_all_pairs(node_count);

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

static int compare_numbers(const void *left, const void *right)
{
    const uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

    return (a > b) - (a < b);
}

static uint32_t quantile(uint32_t *numbers, size_t count, size_t percent)
{
    if (count == 0)
        return 0;
    qsort(numbers, count, sizeof *numbers, compare_numbers);
    return numbers[SMALLER(count * percent / 100, count - 1)];
}

static uint32_t usual_speed(struct arena *arena, const struct step *step, const struct network *network)
{
    uint32_t *speeds = ARENA_NEW(arena, uint32_t, step->node_count);

    for (size_t node = 0; node < step->node_count; node++)
        speeds[node] = endpoint_interface(&step->nodes[node].survey, network->endpoints[node])->speed;
    return quantile(speeds, step->node_count, 50);
}

/* A probe that had its full time need not be waited for once more. */
static bool has_missed(const struct step *step, const struct network *network, const struct link *link)
{
    const struct evidence *evidence = &step->nodes[link->from].evidence;

    for (const struct miss *miss = evidence->misses; miss && miss < evidence->misses + evidence->miss_count; miss++)
        if (miss->node == link->to && miss->endpoint == network->endpoints[link->to] && miss->path == PATH_ROUTED)
            return step->probed_ms >= step->timeout_ms;
    return false;
}

static void add_lane(struct examination *examination, struct lane lane)
{
    const size_t count = examination->step->node_count, all = rounds_for_all_pairs(count);

    lane.link_count = examination->rounds * count;
    lane.links = ARENA_NEW(examination->arena, struct link, lane.link_count);
    for (size_t i = 0; i < lane.link_count; i++) {
        struct link *link = &lane.links[i];

        link->from = (uint32_t)(i % count);
        link->to = (uint32_t)partner_in(sampled_round(i / count, examination->rounds, all), link->from, count);
        if (lane.network && has_missed(examination->step, lane.network, link))
            link->best.result = READING_FAILED;
    }
    *ARENA_PUSH(examination->arena, examination->lanes, examination->lane_count) = lane;
    examination->slots_planned += 2 * examination->rounds;
}

static bool shares_a_lane(const struct examination *examination, const struct network *network)
{
    const struct survey *first = &examination->step->nodes[0].survey;

    for (const struct lane *lane = examination->lanes; lane && lane < examination->lanes + examination->lane_count;
         lane++)
        if (endpoint_interface(first, lane->network->endpoints[0]) == endpoint_interface(first, network->endpoints[0]))
            return true;
    return false;
}

struct examination plan_examination(struct arena *arena, const struct step *step, const struct plan *plan,
                                    size_t most_rounds)
{
    struct examination examination = {arena, step, SMALLER(most_rounds, rounds_for_all_pairs(step->node_count)),
                                      .lost = ARENA_NEW(arena, bool, step->node_count)};

    /* An interface counts once, by its chosen address if it has one. What reaches nobody has nothing to measure. */
    for (int chosen = 1; chosen >= 0 && examination.rounds > 0; chosen--) {
        for (size_t i = 0; i < plan->network_count; i++) {
            const struct network *network = &plan->networks[i];

            if (network->chosen == chosen && network->wanted && network->passed_somewhere &&
                !shares_a_lane(&examination, network))
                add_lane(&examination, (struct lane){network->name, network, NULL, usual_speed(arena, step, network),
                                                     network->chosen});
        }
    }
    for (size_t i = 0; examination.rounds > 0 && i < plan->rail_count; i++)
        if (plan->rails[i].proven)
            add_lane(&examination, (struct lane){plan->rails[i].name, NULL, &plan->rails[i], plan->rails[i].rate,
                                                 plan->rails[i].chosen});
    return examination;
}

bool link_is_lost(const struct examination *examination, const struct link *link)
{
    return examination->lost[link->from] || examination->lost[link->to];
}

/* The upper quartile. Where most links are held far below the best, as with two slow nodes of four, the good ones. */
void settle_standard(const struct examination *examination, struct lane *lane)
{
    enum { FAR = 4 };
    struct arena scratch = {0};
    uint32_t *rates = ARENA_NEW(&scratch, uint32_t, lane->link_count),
             *trips = ARENA_NEW(&scratch, uint32_t, lane->link_count);
    size_t count = 0, held = 0;

    for (const struct link *link = lane->links; link < lane->links + lane->link_count; link++) {
        if (link->best.result == READING_TAKEN && !link_is_lost(examination, link)) {
            trips[count] = link->best.round_trip_ns;
            rates[count++] = link->best.kbps;
        }
    }
    const uint32_t best = quantile(rates, count, 100);
    for (const struct link *link = lane->links; link < lane->links + lane->link_count; link++)
        held += link->best.result == READING_TAKEN && !link->best.cpu_bound && link->best.kbps < best / FAR;
    held = SMALLER(held, count - (count > 0));

    lane->typical = (struct reading){count ? READING_TAKEN : READING_UNTESTED, quantile(rates + held, count - held, 75),
                                     quantile(trips, count - held, 50)};
    /* A few nodes with faster cards do not make the others slow. */
    lane->standard_kbps = lane->declared_mbps
                              ? (uint32_t)SMALLER(lane->typical.kbps, 1000 * (uint64_t)lane->declared_mbps)
                              : lane->typical.kbps;
    arena_free(&scratch);
}

/* A launch leaves a network out because of one slow node. So what counts is what it would be without the fault. */
static bool is_outranked(const struct lane *lane, const struct lane *by)
{
    if (lane->network->preferred != by->network->preferred)
        return by->network->preferred;
    if (lane->declared_mbps && by->declared_mbps && lane->declared_mbps != by->declared_mbps)
        return lane->declared_mbps < by->declared_mbps;
    if (LARGER(lane->standard_kbps, by->standard_kbps) / RATE_GAP > SMALLER(lane->standard_kbps, by->standard_kbps))
        return lane->standard_kbps < by->standard_kbps;
    return by->chosen && looks_like_fabric(by->name) && !looks_like_fabric(lane->name);
}

void settle_what_matters(struct examination *examination)
{
    for (size_t i = 0; i < examination->lane_count; i++) {
        struct lane *lane = &examination->lanes[i];

        lane->matters = lane->chosen || lane->network;
        for (size_t j = 0; !lane->chosen && lane->matters && j < examination->lane_count; j++)
            lane->matters = !examination->lanes[j].network || !is_outranked(lane, &examination->lanes[j]);
    }
}
