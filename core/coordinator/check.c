/* The coordinator's part in `check`. Unlike a launch, it goes on without a node that fails. */
#include "core/coordinator/coordinator.h"

#include "core/base/clock.h"

static bool has_read(const struct member *member)
{
    return member->reading.slot == member->roster->slot;
}

/* Every node gets a message, with an order or without. So one that hangs is noticed, and does not pass for a dead link.
 */
static bool run_slot(struct coordinator *coordinator, const struct gauge_order *const *orders)
{
    struct roster *roster = &coordinator->roster;
    uint32_t longest = 0;

    roster->slot++;
    for (size_t i = 0; orders && i < roster->member_count; i++)
        if (orders[i])
            longest = LARGER(longest, gauge_duration_ms(orders[i]) + orders[i]->rdma * coordinator->deadlines.reply);
    for (size_t i = 0; i < roster->member_count; i++) {
        struct gauge_message message = {roster->slot, longest};

        if (orders && orders[i])
            message.order = *orders[i];

        channel_send(&roster->members[i]->channel, "gauge", record_to_json(gauge_message_fields, &message));
    }

    const int64_t deadline = now_ms() + longest + coordinator->deadlines.reply;
    roster_await(roster, has_read);
    while (roster->awaited > 0 && coordinator_turn(coordinator, deadline))
        continue;
    if (!coordinator->cancelled)
        roster_drop_awaited(roster);
    return !coordinator->cancelled;
}

static void note_casualty(struct coordinator *coordinator, struct casualties *casualties, const char *node,
                          const char *cause)
{
    *ARENA_PUSH(&coordinator->arena, casualties->items, casualties->count) = (struct casualty){node, cause};
}

void coordinator_note_casualties(struct coordinator *coordinator, struct casualties *casualties)
{
    for (size_t i = 0; i < coordinator->roster.member_count; i++) {
        const struct member *member = coordinator->roster.members[i];

        if (is_troubled(member))
            note_casualty(coordinator, casualties, member->join.node,
                          member->fault ? member->fault : "it died or stopped answering");
    }
}

static void note_absentees(struct coordinator *coordinator, struct casualties *casualties)
{
    const struct hostlist missing = missing_nodes(coordinator);
    const char *cause = coordinator->lacks_wrapper ? coordinator->plan.findings[0]->headline
                                                   : "it never joined: it is down, or cannot reach this host";

    for (size_t i = 0; i < missing.count; i++)
        note_casualty(coordinator, casualties, missing.names[i], cause);
    casualties->has_unknown = missing.count == 0;
    coordinator->roster.world_size = 0;
}

/* The nodes are numbered anew after each loss, so the probes start again. */
bool coordinator_prove_survivors(struct coordinator *coordinator, struct casualties *casualties)
{
    struct roster *roster = &coordinator->roster;
    bool proven = coordinator_gather(coordinator) && coordinator_prove(coordinator);

    if (!roster_is_complete(roster) && !coordinator->cancelled)
        note_absentees(coordinator, casualties);
    while (!proven && !coordinator->trouble && run_slot(coordinator, NULL)) {
        coordinator_note_casualties(coordinator, casualties);
        roster_remove_troubled(roster);
        if (roster->member_count == 0)
            break;
        proven = coordinator_draw_step(coordinator) && coordinator_prove(coordinator);
    }
    return proven;
}

static const struct network *proven_network(const struct plan *plan)
{
    for (size_t i = 0; i < plan->network_count; i++)
        if (plan->networks[i].chosen)
            return &plan->networks[i];
    return NULL;
}

static struct gauge_order order_for(const struct coordinator *coordinator, const struct lane *lane,
                                    const struct link *link, uint32_t ms)
{
    enum { MOST_STRETCH = 8 };
    const struct survey *target = &coordinator->step.nodes[link->to].survey;
    const struct network *network = lane->network ? lane->network : proven_network(&coordinator->plan);
    const uint32_t timeout = coordinator->deadlines.probe;
    struct gauge_order order = {
        .way = {link->from, link->to, target->endpoints[network->endpoints[link->to]].address,
                .port = target->probe_port},
        .rdma = lane->rail != NULL,
        /* A longer deadline is for slower machines. */
        .stream_ms = ms * SMALLER(LARGER(timeout / DEFAULT_TIMEOUT_MS, 1), MOST_STRETCH),
        .patience_ms = SMALLER(timeout, coordinator->deadlines.reply),
    };

    if (lane->rail) {
        order.from = lane->rail->ends[link->from];
        order.to = lane->rail->ends[link->to];
    }
    return order;
}

bool coordinator_measure(void *context, struct examination *examination, const struct slot *slot)
{
    struct coordinator *coordinator = context;
    const struct roster *roster = &coordinator->roster;
    struct arena scratch = {0};
    const struct gauge_order **orders = ARENA_NEW(&scratch, const struct gauge_order *, roster->member_count);

    for (size_t i = 0; i < slot->count; i++) {
        struct gauge_order *order = ARENA_NEW(&scratch, struct gauge_order, 1);

        *order = order_for(coordinator, slot->lane, slot->links[i], slot->ms);
        orders[slot->links[i]->from] = order;
    }
    const bool ran = run_slot(coordinator, orders);
    for (size_t i = 0; i < slot->count; i++) {
        const struct member *member = roster->members[slot->links[i]->from];

        slot->readings[i] = has_read(member) ? member->reading.reading : (struct reading){READING_UNTESTED};
    }
    for (size_t node = 0; node < roster->member_count; node++)
        examination->lost[node] = is_troubled(roster->members[node]);
    arena_free(&scratch);
    return ran;
}

json_t *coordinator_ask_placement(struct coordinator *coordinator)
{
    struct roster *roster = &coordinator->roster;
    const int64_t deadline = now_ms() + coordinator->deadlines.reply;

    channel_send(&roster->members[0]->channel, "placement", NULL);
    while (!roster->placement && !roster->members[0]->lost && coordinator_turn(coordinator, deadline))
        continue;
    return json_object_get(roster->placement, "tasks");
}
