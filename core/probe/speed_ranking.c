#include "core/probe/speed_ranking.h"

#include "core/util/clock.h"

enum {
    TRANSFER_SIZE = 1024 * 1024, /* well above the burst that a traffic shaper lets through */
    TRANSFER_LIMIT_MS = 60,
    TRUSTED_BELOW_MBPS = 4000, /* above this rate, so short a transfer measures the CPU and not the link */
    MIN_ROUNDS = 3,            /* before a link counts as slow */
    MAX_ROUNDS = 12,
    EXTRA_ROUNDS_MS = 120, /* rounds beyond the minimum start only within this time */
};

static bool are_comparable(const struct ranked_link *a, const struct ranked_link *b)
{
    return a != b && (a->speed == b->speed || a->speed == 0 || b->speed == 0);
}

/* The fastest other link with the same or an unknown link speed, if any. */
static const struct ranked_link *best_comparable(const struct speed_ranking *ranking, const struct ranked_link *link)
{
    const struct ranked_link *best = NULL;

    for (const struct ranked_link *other = ranking->links; other < ranking->links + ranking->count; other++)
        if (are_comparable(link, other) && (!best || other->best_mbps > best->best_mbps))
            best = other;
    return best;
}

static bool is_slow(const struct ranked_link *link, const struct ranked_link *best)
{
    return best && link->best_mbps < TRUSTED_BELOW_MBPS && best->best_mbps / RATE_GAP > link->best_mbps;
}

static bool needs_round(const struct speed_ranking *ranking, const struct ranked_link *link)
{
    const struct ranked_link *best = best_comparable(ranking, link);

    if (link->rounds == 0)
        return best != NULL;
    /* If the node was busy during this link's only round, a slower link would look as fast as this one. */
    if (!is_slow(link, best))
        return link->rounds == 1 && link->best_mbps < TRUSTED_BELOW_MBPS / 2;
    return link->rounds < MIN_ROUNDS || (link->rounds < MAX_ROUNDS && now_ms() - ranking->started_ms < EXTRA_ROUNDS_MS);
}

void speed_ranking_run(struct speed_ranking *ranking)
{
    if (ranking->current || !watch_is_active(&ranking->stop_timer))
        return;
    if (ranking->started_ms == 0)
        ranking->started_ms = now_ms();
    for (struct ranked_link *link = ranking->links; link < ranking->links + ranking->count; link++)
        if (needs_round(ranking, link) && (!ranking->current || link->rounds < ranking->current->rounds))
            ranking->current = link;
    if (!ranking->current)
        return;
    ranking->test.request.destination = ranking->current->destination;
    timer_set(&ranking->stop_timer, TRANSFER_LIMIT_MS);
    link_test_start(&ranking->test);
}

static void transfer_ended(struct link_test *test)
{
    struct speed_ranking *ranking = test->context;
    struct ranked_link *link = ranking->current;

    if (test->link.result.status == TRANSPORT_PASSED)
        link->best_mbps = LARGER(link->best_mbps, LARGER(test->link.measurement.kbps / 1000, 1));
    link->rounds++;
    ranking->current = NULL;
    speed_ranking_run(ranking);
}

static void stop_transfer(void *context)
{
    struct speed_ranking *ranking = context;

    timer_clear(&ranking->stop_timer);
    link_test_stop(&ranking->test);
}

bool speed_ranking_open(struct speed_ranking *ranking, const struct link_tester *tester)
{
    ranking->test = (struct link_test){
        .tester = tester,
        .request = {.stream_ms = TRANSFER_LIMIT_MS, .stream_bytes = TRANSFER_SIZE, .timeout_ms = TRANSFER_LIMIT_MS},
        .ended = transfer_ended,
        .context = ranking,
    };
    return timer_open(&ranking->stop_timer, tester->loop, stop_transfer, ranking);
}

void speed_ranking_add(struct speed_ranking *ranking, const struct destination *destination,
                       const struct peer_address *address)
{
    for (size_t i = 0; i < ranking->count; i++)
        if (ranking->links[i].interface == address->interface)
            return;
    if (ranking->count < MAX_RANKED_LINKS)
        ranking->links[ranking->count++] =
            (struct ranked_link){.destination = *destination, .interface = address->interface, .speed = address->speed};
}

void speed_ranking_results(const struct speed_ranking *ranking, struct arena *arena, struct probe_results *results)
{
    for (const struct ranked_link *link = ranking->links; link < ranking->links + ranking->count; link++)
        if (link->rounds > 0)
            *ARENA_PUSH(arena, results->rates, results->rate_count) =
                (struct rate){link->interface, link->best_mbps,
                              link->rounds >= MIN_ROUNDS && is_slow(link, best_comparable(ranking, link))};
    results->busy |= ranking->current != NULL;
}

void speed_ranking_close(struct speed_ranking *ranking)
{
    link_test_stop(&ranking->test);
    watch_stop(&ranking->stop_timer);
}
