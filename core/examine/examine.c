/*
 * Load can only make a link look slower than it is, so each link keeps its best reading. One that stays slow is tried
 * with the fabric to itself, in turn with a good link, before anyone is named.
 */
#include "core/examine/examination.h"

enum {
    SWEEP_MS = 50,
    TRIAL_MS = 400,
    RETESTS = 2,
    STRIKES = 3, /* to convict; a link that cannot be reached at all needs one, behind its earlier failures */
    MOST_TRIES = 7,
    HOPELESS_PERCENT = 10, /* below this share of the good link's rate, even a busy CPU is no excuse */
    MOST_ACQUITTALS = 24,  /* in a row; the rest were then slowed by the other pairs too */
    MOST_CONVICTIONS = 32, /* on one lane; the rest are named unconfirmed */
};

static void keep_best(struct link *link, const struct reading *reading)
{
    const uint32_t trip = link->best.round_trip_ns;
    const bool had_one = link->best.result == READING_TAKEN;

    if (reading->result > link->best.result || (reading->result == READING_TAKEN && reading->kbps > link->best.kbps))
        link->best = *reading;
    if (had_one && reading->result == READING_TAKEN)
        link->best.round_trip_ns = SMALLER(trip, reading->round_trip_ns);
}

static void run_slot(struct examination *examination, const struct slot *slot)
{
    if (examination->cut_short || slot->count == 0)
        return;
    examination->cut_short = !examination->measure(examination->context, examination, slot);
    for (size_t i = 0; !examination->cut_short && i < slot->count; i++)
        keep_best(slot->links[i], &slot->readings[i]);
}

static struct slot new_slot(struct arena *arena, const struct examination *examination, const struct lane *lane)
{
    const size_t most = examination->step->node_count;

    return (struct slot){lane, ARENA_NEW(arena, struct link *, most), ARENA_NEW(arena, struct reading, most), 0,
                         SWEEP_MS};
}

static bool can_measure(const struct examination *examination, const struct link *link)
{
    return link->from != link->to && !link_is_lost(examination, link);
}

/* A round takes two slots, one for each direction. */
static void sweep_lane(struct examination *examination, struct lane *lane)
{
    const size_t count = examination->step->node_count;
    struct slot slot = new_slot(examination->arena, examination, lane);

    for (size_t half = 0; half < 2 * examination->rounds && !examination->cut_short; half++) {
        slot.count = 0;
        for (struct link *link = &lane->links[half / 2 * count]; link < &lane->links[(half / 2 + 1) * count]; link++)
            if ((link->from > link->to) == half % 2 && can_measure(examination, link) &&
                link->best.result == READING_UNTESTED)
                slot.links[slot.count++] = link;
        run_slot(examination, &slot);
        examination->slots_done += !examination->cut_short;
    }
    settle_standard(examination, lane);
}

void sweep_lanes(struct examination *examination)
{
    for (size_t i = 0; i < examination->lane_count; i++)
        sweep_lane(examination, &examination->lanes[i]);
    settle_what_matters(examination);
}

/* Packs the slow links into as few slots as their nodes allow. */
static void retest_slow_links(struct examination *examination, const struct lane *lane)
{
    struct arena scratch = {0};
    struct slot slot = new_slot(&scratch, examination, lane);
    bool *done = ARENA_NEW(&scratch, bool, lane->link_count);
    size_t *busy_in = ARENA_NEW(&scratch, size_t, examination->step->node_count);

    for (size_t turn = 1; !examination->cut_short && (turn == 1 || slot.count > 0); turn++) {
        slot.count = 0;
        for (size_t i = 0; i < lane->link_count; i++) {
            struct link *link = &lane->links[i];

            if (done[i] || busy_in[link->from] == turn || busy_in[link->to] == turn ||
                !can_measure(examination, link) || judge_link(examination, lane, link) != LINK_SLOW)
                continue;
            done[i] = true;
            busy_in[link->from] = busy_in[link->to] = turn;
            slot.links[slot.count++] = link;
        }
        run_slot(examination, &slot);
    }
    arena_free(&scratch);
}

static struct reading measure_alone(struct examination *examination, const struct lane *lane, struct link *link,
                                    uint32_t ms)
{
    struct reading reading = {READING_UNTESTED};

    run_slot(examination, &(const struct slot){lane, &link, &reading, 1, ms});
    return reading;
}

/* A good link, where possible of the same sender or receiver: that clears the node of what is its partner's fault. */
static struct link *find_control(const struct examination *examination, const struct lane *lane,
                                 const struct link *link, bool same_sender)
{
    struct link *best = NULL;
    uint64_t best_score = 0;

    for (struct link *other = lane->links; other < lane->links + lane->link_count; other++) {
        const bool related = same_sender ? other->from == link->from : other->to == link->to;
        const uint64_t score = (uint64_t)related << 32 | other->best.kbps;

        if (score > best_score && !other->acquitted && can_measure(examination, other) &&
            judge_link(examination, lane, other) == LINK_GOOD) {
            best = other;
            best_score = score;
        }
    }
    return best;
}

static bool earns_strike(struct examination *examination, const struct lane *lane, struct link *link, bool same_sender)
{
    struct link *control = find_control(examination, lane, link, same_sender);
    const struct reading good = control ? measure_alone(examination, lane, control, SWEEP_MS) : lane->typical;
    const struct reading own = measure_alone(examination, lane, link, TRIAL_MS);

    if (own.result != READING_TAKEN || good.result != READING_TAKEN ||
        !is_far_slower(&own, &good, own.cpu_bound ? HOPELESS_PERCENT : SLOW_PERCENT) ||
        !link_is_bad(examination, lane, link))
        return false;
    /* The long stream's rate is the exact one. */
    link->best.kbps = own.kbps;
    link->best.cpu_bound = own.cpu_bound;
    return true;
}

/* Ends with some link of the suspect convicted or no longer bad, so that each trial is progress. */
static bool try_suspect(struct examination *examination, const struct suspect *suspect)
{
    const struct lane *lane = suspect->lane;
    struct link *tried[MOST_TRIES];
    size_t strikes = 0, tries = 0;

    for (; tries < MOST_TRIES && strikes < STRIKES && strikes + MOST_TRIES - tries >= STRIKES; tries++) {
        /* Partners and directions take turns. */
        struct link *link = suspect->links[tries * (suspect->link_count / STRIKES | 1) % suspect->link_count];

        if (link->best.result == READING_FAILED || tries == 0)
            measure_alone(examination, lane, link, SWEEP_MS);
        if (examination->cut_short || !link_is_bad(examination, lane, link))
            return false;
        if (link->best.result == READING_FAILED) {
            measure_alone(examination, lane, link, SWEEP_MS);
            return link->convicted = !examination->cut_short && judge_link(examination, lane, link) == LINK_DEAD;
        }
        if (earns_strike(examination, lane, link, tries % 2))
            tried[strikes++] = link;
        if (!link_is_bad(examination, lane, link))
            return false;
    }
    for (size_t i = 0; strikes == STRIKES && i < strikes; i++)
        tried[i]->convicted = true;
    for (size_t i = 0; strikes < STRIKES && !examination->cut_short && i < suspect->link_count; i++)
        suspect->links[i]->acquitted = true;
    return strikes == STRIKES ||
           (suspect->links[0]->convicted = judge_link(examination, lane, suspect->links[0]) == LINK_DEAD);
}

static void acquit_the_rest(const struct suspects *suspects)
{
    for (const struct suspect *suspect = suspects->items; suspect < suspects->items + suspects->count; suspect++)
        for (size_t i = 0; !suspect->confirmed && i < suspect->link_count; i++)
            suspect->links[i]->acquitted = true;
}

/* A link that turns out to be good can change the whole picture, so the suspects are found anew after each trial. */
static void try_suspects(struct examination *examination, const struct lane *lane)
{
    size_t acquittals = 0, convictions = 0;

    for (bool open = true; open && convictions < MOST_CONVICTIONS && !examination->cut_short;) {
        struct arena scratch = {0};
        const struct suspects suspects = find_suspects(&scratch, examination, lane);
        size_t next = 0;

        while (next < suspects.count && suspects.items[next].confirmed)
            next++;
        open = next < suspects.count;
        if (open && try_suspect(examination, &suspects.items[next])) {
            convictions++;
            acquittals = 0;
        } else if (open && ++acquittals == MOST_ACQUITTALS) {
            acquit_the_rest(&suspects);
        }
        arena_free(&scratch);
    }
}

void examine(struct examination *examination)
{
    sweep_lanes(examination);
    for (size_t i = 0; i < examination->lane_count; i++) {
        for (int retest = 0; retest < RETESTS; retest++)
            retest_slow_links(examination, &examination->lanes[i]);
        try_suspects(examination, &examination->lanes[i]);
    }
    for (size_t i = 0; i < examination->lane_count; i++) {
        const struct suspects found = find_suspects(examination->arena, examination, &examination->lanes[i]);

        for (size_t j = 0; j < found.count; j++)
            *ARENA_PUSH(examination->arena, examination->suspects.items, examination->suspects.count) = found.items[j];
    }
}
