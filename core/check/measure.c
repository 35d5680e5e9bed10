/*
 * Load can only make a link look slower than it is, so each link keeps its best reading. One that stays slow is tried
 * with the fabric to itself, in turn with a good link, before anyone is named.
 */
#include "core/check/check.h"

enum {
    SWEEP_MS = 50,
    RETEST_MS = 400,
    RETESTS = 2,
    STRIKES = 3, /* to convict; a link that cannot be reached at all needs one, behind its earlier failures */
    MOST_TRIES = 7,
    HOPELESS_PERCENT = 10, /* below this share of the good link's rate, even a busy CPU is no excuse */
    MOST_ACQUITTALS = 24,  /* in a row; the rest were then slowed by the other pairs too */
    MOST_CONVICTIONS = 32, /* on one lane; the rest are named unconfirmed */
};

static void keep_best(struct link *link, const struct measurement *measurement)
{
    const uint32_t trip = link->best.round_trip_ns;
    const bool had_one = link->best.result == MEASUREMENT_TAKEN;

    if (measurement->result > link->best.result ||
        (measurement->result == MEASUREMENT_TAKEN && measurement->kbps > link->best.kbps))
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
    settle_standard(check, network);
}

void measure_links_once(struct check *check)
{
    for (size_t i = 0; i < check->network_count; i++)
        sweep_network(check, &check->networks[i]);
    settle_what_matters(check);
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

/* A good link, where possible of the same sender or receiver: that clears the node of what is its partner's fault. */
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

static bool earns_strike(struct check *check, const struct tested_network *network, struct link *link, bool same_sender)
{
    struct link *control = find_control(check, network, link, same_sender);
    const struct measurement good = control ? measure_alone(check, network, control, SWEEP_MS) : network->typical;
    const struct measurement own = measure_alone(check, network, link, RETEST_MS);

    if (own.result != MEASUREMENT_TAKEN || good.result != MEASUREMENT_TAKEN ||
        !is_far_slower(&own, &good, own.cpu_bound ? HOPELESS_PERCENT : SLOW_PERCENT) ||
        !link_is_bad(check, network, link))
        return false;
    /* The long stream's rate is the exact one. */
    link->best.kbps = own.kbps;
    link->best.cpu_bound = own.cpu_bound;
    return true;
}

/* Ends with some link of the suspect convicted or no longer bad, so that each trial is progress. */
static bool try_link_fault(struct check *check, const struct link_fault *link_fault)
{
    const struct tested_network *network = link_fault->network;
    struct link *tried[MOST_TRIES];
    size_t strikes = 0, tries = 0;

    for (; tries < MOST_TRIES && strikes < STRIKES && strikes + MOST_TRIES - tries >= STRIKES; tries++) {
        /* Partners and directions take turns. */
        struct link *link = link_fault->links[tries * (link_fault->link_count / STRIKES | 1) % link_fault->link_count];

        if (link->best.result == MEASUREMENT_FAILED || tries == 0)
            measure_alone(check, network, link, SWEEP_MS);
        if (check->cut_short || !link_is_bad(check, network, link))
            return false;
        if (link->best.result == MEASUREMENT_FAILED) {
            measure_alone(check, network, link, SWEEP_MS);
            return link->confirmed_bad = !check->cut_short && judge_link(check, network, link) == LINK_DEAD;
        }
        if (earns_strike(check, network, link, tries % 2))
            tried[strikes++] = link;
        if (!link_is_bad(check, network, link))
            return false;
    }
    for (size_t i = 0; strikes == STRIKES && i < strikes; i++)
        tried[i]->confirmed_bad = true;
    for (size_t i = 0; strikes < STRIKES && !check->cut_short && i < link_fault->link_count; i++)
        link_fault->links[i]->cleared = true;
    return strikes == STRIKES ||
           (link_fault->links[0]->confirmed_bad = judge_link(check, network, link_fault->links[0]) == LINK_DEAD);
}

static void acquit_the_rest(const struct link_faults *link_faults)
{
    for (const struct link_fault *link_fault = link_faults->items; link_fault < link_faults->items + link_faults->count;
         link_fault++)
        for (size_t i = 0; !link_fault->confirmed && i < link_fault->link_count; i++)
            link_fault->links[i]->cleared = true;
}

/* A link that turns out to be good can change the whole picture, so the suspects are found anew after each trial. */
static void try_link_faults(struct check *check, const struct tested_network *network)
{
    size_t acquittals = 0, convictions = 0;

    for (bool open = true; open && convictions < MOST_CONVICTIONS && !check->cut_short;) {
        struct arena scratch = {0};
        const struct link_faults link_faults = find_link_faults(&scratch, check, network);
        size_t next = 0;

        while (next < link_faults.count && link_faults.items[next].confirmed)
            next++;
        open = next < link_faults.count;
        if (open && try_link_fault(check, &link_faults.items[next])) {
            convictions++;
            acquittals = 0;
        } else if (open && ++acquittals == MOST_ACQUITTALS) {
            acquit_the_rest(&link_faults);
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
        try_link_faults(check, &check->networks[i]);
    }
    for (size_t i = 0; i < check->network_count; i++) {
        const struct link_faults found = find_link_faults(check->arena, check, &check->networks[i]);

        for (size_t j = 0; j < found.count; j++)
            *ARENA_PUSH(check->arena, check->link_faults.items, check->link_faults.count) = found.items[j];
    }
}
