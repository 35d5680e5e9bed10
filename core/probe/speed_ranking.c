/* Times short transfers to the next node, one link at a time, where the link speeds alone cannot rank the links. */
#include "core/probe/prober.h"

#include "core/util/clock.h"

enum {
    TRANSFER_SIZE = 1024 * 1024, /* well above the burst that a traffic shaper lets through */
    TRANSFER_LIMIT_MS = 60,
    TRUSTED_BELOW_MBPS = 4000, /* above this rate, so short a transfer measures the CPU and not the link */
    MIN_ROUNDS = 3,            /* before a link counts as slow */
    MAX_ROUNDS = 12,
    EXTRA_ROUNDS_MS = 120, /* rounds beyond the minimum start only within this time */

};

/* The fastest other link with the same or an unknown link speed, if any. */
static const struct probe *best_comparable(const struct speed_ranking *ranking, const struct probe *link)
{
    const uint32_t speed = link->address->speed;
    const struct probe *best = NULL;

    for (size_t i = 0; i < ranking->count; i++) {
        const struct probe *other = ranking->links[i];

        if (other != link && (speed == other->address->speed || speed == 0 || other->address->speed == 0) &&
            (!best || other->best_mbps > best->best_mbps))
            best = other;
    }
    return best;
}

static bool is_slow(const struct probe *link, const struct probe *best)
{
    return best && link->best_mbps < TRUSTED_BELOW_MBPS && best->best_mbps / RATE_GAP > link->best_mbps;
}

static bool needs_round(const struct speed_ranking *ranking, const struct probe *link)
{
    const struct probe *best = best_comparable(ranking, link);

    if (link->rounds == 0)
        return best != NULL;
    /* If the node was busy during this link's only round, a slower link would look as fast as this one. */
    if (!is_slow(link, best))
        return link->rounds == 1 && link->best_mbps < TRUSTED_BELOW_MBPS / 2;
    return link->rounds < MIN_ROUNDS || (link->rounds < MAX_ROUNDS && now_ms() - ranking->started_ms < EXTRA_ROUNDS_MS);
}

static void add_link(struct speed_ranking *ranking, struct probe *probe)
{
    for (size_t i = 0; i < ranking->count; i++)
        if (ranking->links[i]->address->interface == probe->address->interface)
            return;
    *ARENA_PUSH(probe->prober->arena, ranking->links, ranking->count) = probe;
}

void speed_ranking_run(struct prober *prober)
{
    struct speed_ranking *ranking = &prober->ranking;

    if (ranking->current || prober->stopped)
        return;
    if (ranking->started_ms == 0)
        ranking->started_ms = now_ms();
    for (struct probe *probe = prober->probes; probe < prober->probes + prober->probe_count; probe++)
        if (probe->destination.to == prober->peers[0].node && probe->path == PATH_ROUTED &&
            probe->result == RESULT_PASSED)
            add_link(ranking, probe);
    for (size_t i = 0; i < ranking->count; i++)
        if (needs_round(ranking, ranking->links[i]) &&
            (!ranking->current || ranking->links[i]->rounds < ranking->current->rounds))
            ranking->current = ranking->links[i];
    if (!ranking->current)
        return;
    ranking->test.request.destination = ranking->current->destination;
    timer_set(&ranking->stop_timer, TRANSFER_LIMIT_MS);
    link_test_start(&ranking->test);
}

static void transfer_ended(struct link_test *test)
{
    struct prober *prober = test->context;
    struct probe *link = prober->ranking.current;

    if (test->link.result.status == TRANSPORT_PASSED)
        link->best_mbps = LARGER(link->best_mbps, LARGER(test->link.measurement.kbps / 1000, 1));
    link->rounds++;
    prober->ranking.current = NULL;
    speed_ranking_run(prober);
}

static void stop_transfer(void *context)
{
    struct speed_ranking *ranking = context;

    timer_clear(&ranking->stop_timer);
    link_test_stop(&ranking->test);
}

bool speed_ranking_open(struct prober *prober)
{
    const struct link_test_request request = {
        .stream_ms = TRANSFER_LIMIT_MS, .stream_bytes = TRANSFER_SIZE, .timeout_ms = TRANSFER_LIMIT_MS};

    prober->ranking.test = (struct link_test){prober->tester, request, transfer_ended, prober};
    return timer_open(&prober->ranking.stop_timer, prober->loop, stop_transfer, &prober->ranking);
}

void speed_ranking_results(const struct speed_ranking *ranking, struct arena *arena, struct probe_results *results)
{
    for (size_t i = 0; i < ranking->count; i++) {
        const struct probe *link = ranking->links[i];
        const bool slow = link->rounds >= MIN_ROUNDS && is_slow(link, best_comparable(ranking, link));

        if (link->rounds > 0)
            *ARENA_PUSH(arena, results->rates, results->rate_count) =
                (struct rate){link->address->interface, link->best_mbps, slow};
    }
}
