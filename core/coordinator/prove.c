/*
 * Runs the probes' clock. It counts only the time in which every agent was answering, so a node that is busy or
 * frozen stops the clock and cannot pass for a network fault.
 */
#include "core/coordinator/coordinator.h"

#include "core/base/clock.h"

enum { FIRST_POLL_MS = 40, LONGEST_POLL_MS = 250 };

static void send_cards(struct coordinator *coordinator)
{
    const struct step *step = &coordinator->step;
    struct arena scratch = {0};
    const char **cards = ARENA_NEW(&scratch, const char *, step->node_count);
    size_t peers[MAX_PEERS];

    for (size_t node = 0; node < step->node_count; node++) {
        const struct card card = map_card(&scratch, step, &coordinator->map, node);

        cards[node] = json_compact(&scratch, record_to_row(card_fields, &card));
    }
    /* Each card goes to many nodes, so the messages are put together from their text. */
    struct text message = text_new(&scratch);
    for (size_t node = 0; node < step->node_count; node++) {
        struct channel *channel = &coordinator->roster.members[node]->channel;
        const size_t peer_count = choose_peers(node, step->node_count, peers);

        message.length = 0;
        text_append(&message, "{\"type\":\"probe\",\"items\":[");
        text_append(&message, cards[node]);
        for (size_t i = 0; i < peer_count; i++)
            text_item(&message, ",", cards[peers[i]]);
        text_append(&message, "]}");
        /* A short message first: it raises the limit on their size. */
        channel_queue(channel, "{\"type\":\"cards\"}");
        channel_send_text(channel, message.string);
    }
    arena_free(&scratch);
}

static bool is_settled(const struct member *member)
{
    return member->report.settled;
}

static bool has_answered_poll(const struct member *member)
{
    return member->report.poll == member->roster->poll;
}

static bool has_layout(const struct member *member)
{
    return member->has_layout;
}

static void coordinator_decide(struct coordinator *coordinator)
{
    for (size_t i = 0; i < coordinator->step.node_count; i++) {
        coordinator->step.nodes[i].layout = coordinator->roster.members[i]->layout;
        coordinator->step.nodes[i].evidence = coordinator->roster.members[i]->report.evidence;
    }
    coordinator->roster.has_news = false;
    arena_free(&coordinator->plan_arena);
    coordinator->plan = decide(&coordinator->plan_arena, &coordinator->step, &coordinator->map);
}

struct standings {
    size_t misses;
    bool settled, busy;
};

static struct standings take_standings(const struct roster *roster)
{
    struct standings standings = {.settled = true};

    for (size_t i = 0; i < roster->member_count; i++) {
        const struct evidence_message *report = &roster->members[i]->report;

        standings.misses += report->evidence.miss_count + report->evidence.surprise_count;
        standings.settled &= report->settled;
        standings.busy |= report->evidence.busy;
    }
    return standings;
}

/* Lets the probes run for a while, and then has fresh evidence from every node. */
static bool run_round(struct coordinator *coordinator, uint32_t length_ms, bool may_settle)
{
    struct roster *roster = &coordinator->roster;
    const int64_t end = now_ms() + length_ms;

    roster_await(roster, is_settled);
    while (roster->troubled == 0 && coordinator_turn(coordinator, end))
        if (may_settle && roster->awaited == 0)
            return true;
    coordinator->step.probed_ms += length_ms;
    roster->poll++;
    for (size_t i = 0; i < roster->member_count; i++)
        channel_send(&roster->members[i]->channel, "poll", json_pack("{sI}", "poll", (json_int_t)roster->poll));
    return coordinator_collect(coordinator, has_answered_poll);
}

static uint32_t next_round_ms(const struct coordinator *coordinator)
{
    const uint32_t probed = coordinator->step.probed_ms, patience = coordinator->plan.patience_ms;
    /* A poll of thousands of nodes takes a while itself, and where all is well their reports come without one. */
    const uint32_t shortest = FIRST_POLL_MS + (uint32_t)coordinator->step.node_count / 16;
    const uint32_t length = SMALLER(LARGER(probed / 2, shortest), LONGEST_POLL_MS);

    return patience > probed ? SMALLER(length, LARGER(patience - probed, FIRST_POLL_MS)) : length;
}

/* Probes that are still coming in are a sign of load, not of a fault. So the wait is twice the time of the last one. */
static bool is_final(const struct coordinator *coordinator, const struct standings *now, uint32_t progress_ms)
{
    const uint32_t probed = coordinator->step.probed_ms, timeout = coordinator->step.timeout_ms;
    const uint32_t patience = coordinator->plan.patience_ms;

    if (patience == 0 || (now->misses == 0 && !now->busy) || (now->settled && patience < timeout))
        return true;
    if (probed >= timeout)
        return probed > progress_ms;
    return probed >= patience && probed >= 2 * progress_ms && !now->busy;
}

static bool run_probes(struct coordinator *coordinator)
{
    const int64_t end = now_ms() + deadlines_proving(&coordinator->deadlines) - LONGEST_POLL_MS;
    struct standings before = {.misses = SIZE_MAX};
    uint32_t progress_ms = 0;

    send_cards(coordinator);
    while (run_round(coordinator, next_round_ms(coordinator), !before.settled)) {
        const struct standings now = take_standings(&coordinator->roster);

        if (now.misses < before.misses)
            progress_ms = coordinator->step.probed_ms;
        before = now;
        /* The final plan is always a fresh one, since its words hold the time that the probes have had. */
        if (coordinator->roster.has_news || is_final(coordinator, &now, progress_ms))
            coordinator_decide(coordinator);
        if (is_final(coordinator, &now, progress_ms))
            return true;
        if (now_ms() >= end) {
            coordinator->trouble = "the nodes were too busy to finish their probes";
            return false;
        }
    }
    return false;
}

bool coordinator_prove(struct coordinator *coordinator)
{
    struct roster *roster = &coordinator->roster;

    roster->takes_evidence = true;
    const bool proven = coordinator->map.one_host || run_probes(coordinator);
    roster->takes_evidence = false;
    roster_await(roster, has_layout);
    if (!proven || (roster->awaited == 0 && !coordinator->map.one_host))
        return proven;
    if (!coordinator_collect(coordinator, has_layout))
        return false;
    coordinator_decide(coordinator);
    return true;
}
