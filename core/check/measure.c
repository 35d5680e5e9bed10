/*
 * Load can only make a link look slower than it is, so each link keeps its best measurement. A link that stays slow is
 * retested alone, alternating with a good link, before it is reported.
 */
#include "core/check/check.h"

enum {
    SWEEP_MS = 50,
    RETEST_MS = 400,
    RETESTS = 2,
    SLOW_RETESTS = 3, /* confirm a slow link; an unreachable one needs only one more failure */
    MAX_TRIES = 7,
    CPU_BOUND_SLOW_PERCENT = 10, /* below this share of the good link's rate, a link is slow even if a CPU was busy */
    MAX_CLEARED = 24,   /* after this many false alarms in a row, the other links are taken to be slowed by load too */
    MAX_CONFIRMED = 32, /* for each network; further faults are reported as unconfirmed */
};

static void keep_best(struct link *link, const struct measurement *measurement)
{
    const uint32_t trip = link->best.round_trip_ns;
    const bool had_one = link->best.result == MEASUREMENT_TAKEN;

    if (measurement->result > link->best.result ||
        (measurement->result == link->best.result && (!had_one || measurement->kbps > link->best.kbps)))
        link->best = *measurement;
    if (had_one && measurement->result == MEASUREMENT_TAKEN)
        link->best.round_trip_ns = SMALLER(trip, measurement->round_trip_ns);
}

static void run_slot(struct check *check, const struct slot *slot)
{
    if (check->cut_short || slot->count == 0)
        return;
    check->cut_short = !check->measure(check->context, check, slot);
    for (size_t i = 0; !check->cut_short && i < slot->count; i++)
        keep_best(slot->links[i], &slot->measurements[i]);
}

static struct slot new_slot(struct arena *arena, const struct check *check, const struct tested_network *network)
{
    const size_t most = check->step->node_count;

    return (struct slot){network, ARENA_NEW(arena, struct link *, most), ARENA_NEW(arena, struct measurement, most), 0,
                         SWEEP_MS};
}

static bool can_measure(const struct check *check, const struct link *link)
{
    return link->from != link->to && !link_is_lost(check, link);
}

/* A round takes two slots, one for each direction. */
static void sweep_network(struct check *check, struct tested_network *network)
{
    const size_t count = check->step->node_count;
    struct slot slot = new_slot(check->arena, check, network);

    for (size_t half = 0; half < 2 * check->rounds && !check->cut_short; half++) {
        slot.count = 0;
        for (struct link *link = &network->links[half / 2 * count]; link < &network->links[(half / 2 + 1) * count];
             link++)
            if ((link->from > link->to) == half % 2 && can_measure(check, link) &&
                link->best.result == MEASUREMENT_UNTESTED)
                slot.links[slot.count++] = link;
        run_slot(check, &slot);
        check->slots_done += !check->cut_short;
    }
    set_reference_rate(check, network);
}

void measure_links_once(struct check *check)
{
    for (size_t i = 0; i < check->network_count; i++)
        sweep_network(check, &check->networks[i]);
    mark_used_networks(check);
}

/* Packs the slow links into as few slots as their nodes allow. */
static void retest_slow_links(struct check *check, const struct tested_network *network)
{
    struct arena scratch = {0};
    struct slot slot = new_slot(&scratch, check, network);
    bool *done = ARENA_NEW(&scratch, bool, network->link_count);
    size_t *busy_in = ARENA_NEW(&scratch, size_t, check->step->node_count);

    for (size_t turn = 1; !check->cut_short && (turn == 1 || slot.count > 0); turn++) {
        slot.count = 0;
        for (size_t i = 0; i < network->link_count; i++) {
            struct link *link = &network->links[i];

            if (done[i] || busy_in[link->from] == turn || busy_in[link->to] == turn || !can_measure(check, link) ||
                judge_link(check, network, link) != LINK_SLOW)
                continue;
            done[i] = true;
            busy_in[link->from] = busy_in[link->to] = turn;
            slot.links[slot.count++] = link;
        }
        run_slot(check, &slot);
    }
    arena_free(&scratch);
}

static struct measurement measure_alone(struct check *check, const struct tested_network *network, struct link *link,
                                        uint32_t ms)
{
    struct measurement measurement = {MEASUREMENT_UNTESTED};

    run_slot(check, &(const struct slot){network, &link, &measurement, 1, ms});
    return measurement;
}

/* A good link to compare with. One with the same sender or receiver is best: it shows which end is at fault. */
static struct link *find_control(const struct check *check, const struct tested_network *network,
                                 const struct link *link, bool same_sender)
{
    struct link *best = NULL;
    uint64_t best_score = 0;

    for (struct link *other = network->links; other < network->links + network->link_count; other++) {
        const bool related = same_sender ? other->from == link->from : other->to == link->to;
        const uint64_t score = (uint64_t)related << 32 | other->best.kbps;

        if (score > best_score && !other->cleared && can_measure(check, other) &&
            judge_link(check, network, other) == LINK_GOOD) {
            best = other;
            best_score = score;
        }
    }
    return best;
}

static bool is_slow_alone(struct check *check, const struct tested_network *network, struct link *link,
                          bool same_sender)
{
    struct link *control = find_control(check, network, link, same_sender);
    const struct measurement good = control ? measure_alone(check, network, control, SWEEP_MS) : network->typical;
    const struct measurement own = measure_alone(check, network, link, RETEST_MS);

    if (own.result != MEASUREMENT_TAKEN || good.result != MEASUREMENT_TAKEN ||
        !is_far_slower(&own, &good, own.cpu_bound ? CPU_BOUND_SLOW_PERCENT : SLOW_PERCENT) ||
        !link_is_bad(check, network, link))
        return false;
    /* The long stream's rate is the exact one. */
    link->best.kbps = own.kbps;
    link->best.cpu_bound = own.cpu_bound;
    return true;
}

/* Always confirms or clears at least one of the fault's links, so that the caller's loop ends. */
static bool confirm_fault(struct check *check, const struct link_fault *fault)
{
    const struct tested_network *network = fault->network;
    struct link *tried[MAX_TRIES];
    size_t slow = 0, tries = 0;

    for (; tries < MAX_TRIES && slow < SLOW_RETESTS && slow + MAX_TRIES - tries >= SLOW_RETESTS; tries++) {
        /* Each try uses another peer or direction. */
        struct link *link = fault->links[tries * (fault->link_count / SLOW_RETESTS | 1) % fault->link_count];

        if (link->best.result == MEASUREMENT_FAILED || tries == 0)
            measure_alone(check, network, link, SWEEP_MS);
        if (check->cut_short || !link_is_bad(check, network, link))
            return false;
        if (link->best.result == MEASUREMENT_FAILED) {
            measure_alone(check, network, link, SWEEP_MS);
            return link->confirmed_bad = !check->cut_short && judge_link(check, network, link) == LINK_DEAD;
        }
        if (is_slow_alone(check, network, link, tries % 2))
            tried[slow++] = link;
        if (!link_is_bad(check, network, link))
            return false;
    }
    for (size_t i = 0; slow == SLOW_RETESTS && i < slow; i++)
        tried[i]->confirmed_bad = true;
    for (size_t i = 0; slow < SLOW_RETESTS && !check->cut_short && i < fault->link_count; i++)
        fault->links[i]->cleared = true;
    return slow == SLOW_RETESTS ||
           (fault->links[0]->confirmed_bad = judge_link(check, network, fault->links[0]) == LINK_DEAD);
}

static void clear_unconfirmed(const struct link_faults *faults)
{
    for (const struct link_fault *fault = faults->items; fault < faults->items + faults->count; fault++)
        for (size_t i = 0; !fault->confirmed && i < fault->link_count; i++)
            fault->links[i]->cleared = true;
}

/* A link that turns out to be good can change which node is at fault, so each retest recomputes the faults. */
static void confirm_faults(struct check *check, const struct tested_network *network)
{
    size_t cleared = 0, confirmed = 0;

    for (bool open = true; open && confirmed < MAX_CONFIRMED && !check->cut_short;) {
        struct arena scratch = {0};
        const struct link_faults faults = find_link_faults(&scratch, check, network);
        size_t next = 0;

        while (next < faults.count && faults.items[next].confirmed)
            next++;
        open = next < faults.count;
        if (open && confirm_fault(check, &faults.items[next])) {
            confirmed++;
            cleared = 0;
        } else if (open && ++cleared == MAX_CLEARED) {
            clear_unconfirmed(&faults);
        }
        arena_free(&scratch);
    }
}

void check_links_fully(struct check *check)
{
    measure_links_once(check);
    for (size_t i = 0; i < check->network_count; i++) {
        for (int retest = 0; retest < RETESTS; retest++)
            retest_slow_links(check, &check->networks[i]);
        confirm_faults(check, &check->networks[i]);
    }
    for (size_t i = 0; i < check->network_count; i++) {
        const struct link_faults found = find_link_faults(check->arena, check, &check->networks[i]);

        for (size_t j = 0; j < found.count; j++)
            *ARENA_PUSH(check->arena, check->link_faults.items, check->link_faults.count) = found.items[j];
    }
}
