#include "core/probe/speed_ranking.h"

#include "core/util/clock.h"

enum {
    TRANSFER_SIZE = 1024 * 1024, /* well past the burst that a traffic shaper lets through */
    TRANSFER_LIMIT_MS = 60,
    /* Above this rate so short a transfer measures the CPU, not the link. */
    TRUSTED_BELOW_MBPS = 4000,
    /* A gap has to show in this many rounds, and in more while they are cheap. */
    FEWEST_ROUNDS = 3,
    MOST_ROUNDS = 12,
    CHEAP_FOR_MS = 120,
};

static bool are_rivals(const struct timed_link *a, const struct timed_link *b)
{
    return a != b && (a->speed == b->speed || a->speed == 0 || b->speed == 0);
}

static bool has_rival(const struct transfer_timer *timer, const struct timed_link *link)
{
    for (size_t i = 0; i < timer->count; i++)
        if (are_rivals(link, &timer->links[i]))
            return true;
    return false;
}

static bool lags(const struct transfer_timer *timer, const struct timed_link *link)
{
    for (size_t i = 0; link->best_mbps < TRUSTED_BELOW_MBPS && i < timer->count; i++)
        if (are_rivals(link, &timer->links[i]) && timer->links[i].best_mbps / RATE_GAP > link->best_mbps)
            return true;
    return false;
}

static bool wants_round(const struct transfer_timer *timer, const struct timed_link *link)
{
    if (link->rounds == 0)
        return has_rival(timer, link);
    if (!lags(timer, link))
        /* One slow round, when the node was busy, could hide a rival's gap. */
        return link->rounds == 1 && link->best_mbps < TRUSTED_BELOW_MBPS / 2;
    return link->rounds < FEWEST_ROUNDS || (link->rounds < MOST_ROUNDS && now_ms() - timer->started_ms < CHEAP_FOR_MS);
}

static void next_transfer(struct transfer_timer *timer)
{
    timer->current = NONE;
    for (size_t i = 0; i < timer->count; i++)
        if (wants_round(timer, &timer->links[i]) &&
            (timer->current == NONE || timer->links[i].rounds < timer->links[timer->current].rounds))
            timer->current = i;
    timer->running = timer->current != NONE;
    if (!timer->running) {
        timer_clear(&timer->limit);
        return;
    }
    timer_set(&timer->limit, TRANSFER_LIMIT_MS);
    call_start(&timer->call, timer->loop, timer->secret, &timer->links[timer->current].destination, PURPOSE_TRANSFER,
               TRANSFER_SIZE);
}

static void finish_transfer(void *context)
{
    struct transfer_timer *timer = context;
    struct timed_link *link = &timer->links[timer->current];
    const struct call *call = &timer->call;

    if (call->greeted_us && (call->result == RESULT_PASSED || call_is_active(call))) {
        const uint64_t mbps = 8 * call_delivered(call) / (uint64_t)LARGER(now_us() - call->greeted_us, 1);

        link->best_mbps = (uint32_t)LARGER(link->best_mbps, LARGER(mbps, 1));
    }
    link->rounds++;
    call_stop(&timer->call);
    next_transfer(timer);
}

static void transfer_ended(struct call *call)
{
    finish_transfer(call->context);
}

bool transfer_timer_open(struct transfer_timer *timer, struct loop *loop, const struct secret *secret)
{
    *timer =
        (struct transfer_timer){.loop = loop, .secret = secret, .call = {.ended = transfer_ended, .context = timer}};
    return timer_open(&timer->limit, loop, finish_transfer, timer);
}

void transfer_timer_add(struct transfer_timer *timer, const struct destination *destination,
                        const struct peer_address *address)
{
    for (size_t i = 0; i < timer->count; i++)
        if (timer->links[i].interface == address->interface)
            return;
    if (timer->count < MAX_TIMED_LINKS)
        timer->links[timer->count++] =
            (struct timed_link){.destination = *destination, .interface = address->interface, .speed = address->speed};
}

void transfer_timer_run(struct transfer_timer *timer)
{
    if (timer->running)
        return;
    if (timer->started_ms == 0)
        timer->started_ms = now_ms();
    next_transfer(timer);
}

struct rate transfer_timer_rate(const struct transfer_timer *timer, size_t link)
{
    const struct timed_link *timed = &timer->links[link];

    return (struct rate){timed->interface, timed->best_mbps, timed->rounds >= FEWEST_ROUNDS && lags(timer, timed)};
}

void transfer_timer_close(struct transfer_timer *timer)
{
    call_stop(&timer->call);
    watch_stop(&timer->limit);
}
