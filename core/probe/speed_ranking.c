/*
 * Times short transfers to the next node, one link at a time. A healthy link gets one. More follow only where that one
 * was slow or lost packets.
 */
#include "core/probe/prober.h"

#include "core/runtime/trace.h"
#include "core/util/clock.h"

enum {
    TRANSFER_SIZE = 1024 * 1024,      /* well above the burst that a traffic shaper lets through */
    SHORT_TRANSFER_SIZE = 160 * 1024, /* only counts lost packets */
    TRANSFER_LIMIT_MS = 60,
    TRUSTED_BELOW_MBPS = 4000, /* above this rate, so short a transfer measures the CPU and not the link */
    MIN_ROUNDS = 3,            /* before a link counts as slow */
    EXTRA_ROUNDS_MS = 120,     /* rounds beyond the minimum start only within this time */
    ENOUGH_PACKETS = 100,      /* to show that a link loses none */
};

/* On a busy node every transfer can take long, but the kernel's delivery rate still shows what the link carries. */
static uint32_t link_mbps(const struct ranked_link *link)
{
    return LARGER(link->best_mbps, link->rounds ? link->delivery_mbps[(link->rounds - 1) / 2] : 0);
}

static uint32_t link_speed(const struct ranked_link *link)
{
    return link->probe->address->speed;
}

/* A link that has the lower link speed loses without a measurement. */
static bool may_outrank(const struct ranked_link *link, const struct ranked_link *other)
{
    return link != other && (link_speed(link) >= link_speed(other) || link_speed(link) == 0);
}

static bool is_far_below(uint32_t mbps, uint32_t than)
{
    return mbps < TRUSTED_BELOW_MBPS && than / RATE_GAP > mbps;
}

static bool lags(const struct ranked_link *link, const struct ranked_link *other)
{
    return may_outrank(link, other) && is_far_below(link_mbps(link), link_mbps(other));
}

/* A sender that was paused sees a traffic shaper's burst, so one low rate among high ones calls for more rounds. */
static bool lagged_once(const struct ranked_link *link, uint32_t behind_mbps)
{
    return link->rounds > 0 && is_far_below(LARGER(link->best_mbps, link->delivery_mbps[0]), behind_mbps);
}

static bool is_measured(const struct ranked_link *link)
{
    return link->rounds >= MIN_ROUNDS || link->tries == MAX_SPEED_ROUNDS;
}

/* Transfers without a result count against a link only if the other had none such, since a busy node fails both. */
static bool is_slow(const struct speed_ranking *ranking, const struct ranked_link *link)
{
    for (const struct ranked_link *other = ranking->links; other < ranking->links + ranking->count; other++)
        if (lags(link, other) && is_measured(link) && is_measured(other) &&
            (link->rounds >= MIN_ROUNDS || other->rounds == other->tries))
            return true;
    return false;
}

static bool needs_round(const struct speed_ranking *ranking, const struct ranked_link *link)
{
    bool has_rival = false, is_behind = false, is_ahead = false;

    for (const struct ranked_link *other = ranking->links; other < ranking->links + ranking->count; other++) {
        has_rival |= may_outrank(link, other) || (link != other && lagged_once(other, link_speed(link)));
        is_behind |= may_outrank(link, other) && lagged_once(link, link_mbps(other));
        is_ahead |= other->rounds > 0 && lags(other, link);
    }
    if (link->tries == MAX_SPEED_ROUNDS)
        return false;
    if (link->rounds == 0)
        return has_rival;
    if (link->rounds < MIN_ROUNDS && (is_behind || is_ahead))
        return true;
    /* One sample can be off in either direction. */
    if (link->rounds == 1)
        return has_rival && link->best_mbps < TRUSTED_BELOW_MBPS && link_mbps(link) < 2 * TRUSTED_BELOW_MBPS;
    return is_behind && now_ms() - ranking->started_ms < EXTRA_ROUNDS_MS;
}

/* A link that is compared with no other needs no rate, but it may lose packets. */
static bool needs_loss_count(const struct speed_ranking *ranking, const struct ranked_link *link)
{
    for (const struct ranked_link *other = ranking->links; other < ranking->links + ranking->count; other++)
        if (link_speed(other) > link_speed(link))
            return false;
    return link->packets < ENOUGH_PACKETS && !link->loss.path && link->transfers < MIN_ROUNDS;
}

static void add_link(struct speed_ranking *ranking, const struct probe *probe)
{
    for (size_t i = 0; i < ranking->count; i++)
        if (ranking->links[i].probe->address->interface == probe->address->interface)
            return;
    *ARENA_PUSH(probe->prober->arena, ranking->links, ranking->count) = (struct ranked_link){probe};
}

/* The links take turns, so that a burst of load hits them alike. */
static void pick_transfer(struct speed_ranking *ranking)
{
    struct ranked_link *const end = ranking->links + ranking->count;

    ranking->loss_test = NULL;
    for (struct ranked_link *link = ranking->links; link < end; link++)
        if (needs_round(ranking, link) && (!ranking->current || link->tries < ranking->current->tries))
            ranking->current = link;
    for (struct ranked_link *link = ranking->links; !ranking->current && link < end; link++)
        if (needs_loss_count(ranking, link) || (ranking->loss_test = next_loss_test(link)))
            ranking->current = link;
}

void speed_ranking_run(struct prober *prober)
{
    struct speed_ranking *ranking = &prober->ranking;
    struct link_test_request *request = &ranking->test.request;

    if (ranking->current || prober->stopped)
        return;
    if (ranking->started_ms == 0)
        ranking->started_ms = now_ms();
    for (struct probe *probe = prober->probes; probe < prober->probes + prober->probe_count; probe++)
        if (probe->destination.to == prober->peers[0].node && probe->path == PATH_ROUTED &&
            probe->result == RESULT_PASSED)
            add_link(ranking, probe);
    if (ranking->count > 0)
        pick_transfer(ranking);
    if (!ranking->current)
        return;
    request->is_paced = ranking->loss_test != NULL;
    request->destination = (request->is_paced ? ranking->loss_test->path : ranking->current->probe)->destination;
    request->stream_bytes = needs_round(ranking, ranking->current) ? TRANSFER_SIZE : SHORT_TRANSFER_SIZE;
    timer_set(&ranking->stop_timer, TRANSFER_LIMIT_MS);
    link_test_start(&ranking->test);
}

static void add_round(struct ranked_link *link, const struct transport_link *transfer)
{
    size_t at = link->rounds++;

    link->best_mbps = LARGER(link->best_mbps, LARGER(transfer->measurement.kbps / 1000, 1));
    for (; at > 0 && link->delivery_mbps[at - 1] > transfer->counters.delivery_mbps; at--)
        link->delivery_mbps[at] = link->delivery_mbps[at - 1];
    link->delivery_mbps[at] = transfer->counters.delivery_mbps;
}

static void transfer_ended(struct link_test *test)
{
    struct prober *prober = test->context;
    struct speed_ranking *ranking = &prober->ranking;
    struct ranked_link *link = ranking->current;
    const struct tcp_counters *counters = &test->link.counters;

    TRACE("%s transfer to %s: %u Mb/s, delivery rate %u Mb/s, %u of %u packets lost",
          ranking->loss_test ? "paced" : "full-speed", address_host(&test->request.destination.address).text,
          test->link.measurement.kbps / 1000, counters->delivery_mbps, counters->lost_packets, counters->packets);
    if (ranking->loss_test) {
        ranking->loss_test->tries++;
        ranking->loss_test->packets += counters->packets;
        ranking->loss_test->lost_packets += counters->lost_packets;
    } else {
        const bool is_timed = test->request.stream_bytes == TRANSFER_SIZE;

        link->tries += is_timed;
        if (is_timed && test->link.result.status == TRANSPORT_PASSED)
            add_round(link, &test->link);
        link->transfers++;
        link->packets += counters->packets;
        if (counters->lost_packets > 0)
            link->loss.path = link->probe;
    }
    ranking->current = NULL;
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
    const struct link_test_request request = {.stream_ms = TRANSFER_LIMIT_MS, .timeout_ms = TRANSFER_LIMIT_MS};

    prober->ranking.test = (struct link_test){prober->tester, request, transfer_ended, prober};
    return timer_open(&prober->ranking.stop_timer, prober->loop, stop_transfer, &prober->ranking);
}

void speed_ranking_results(const struct speed_ranking *ranking, struct arena *arena, struct probe_results *results)
{
    for (size_t i = 0; i < ranking->count; i++) {
        const struct ranked_link *link = &ranking->links[i];
        struct rate rate = {link->probe->address->interface, link_mbps(link), is_slow(ranking, link)};

        add_loss_result(link, &rate);
        if (link->transfers > 0)
            *ARENA_PUSH(arena, results->rates, results->rate_count) = rate;
    }
}
