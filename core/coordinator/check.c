/* The coordinator's part in `check`. Unlike a launch, it goes on without a node that fails. */
#include "core/coordinator/coordinator.h"

#include "core/util/clock.h"

static bool has_read(const struct member *member)
{
    return member->measurement.slot == member->server->slot;
}

/* Every node gets a message, with an order or without. So one that hangs is noticed, and does not pass for a dead link.
 */
static bool run_slot(struct coordinator *coordinator, const struct bandwidth_test_order *const *job_config)
{
    struct server *server = &coordinator->server;
    uint32_t longest = 0;

    server->slot++;
    for (size_t i = 0; job_config && i < server->member_count; i++)
        if (job_config[i])
            longest = LARGER(longest, bandwidth_test_duration_ms(job_config[i]) +
                                          job_config[i]->rdma * coordinator->deadlines.reply);
    for (size_t i = 0; i < server->member_count; i++) {
        struct bandwidth_test_message message = {server->slot, longest};

        if (job_config && job_config[i])
            message.order = *job_config[i];

        channel_send(&server->members[i]->channel, "gauge", record_to_json(bandwidth_test_message_fields, &message));
    }

    const int64_t deadline = now_ms() + longest + coordinator->deadlines.reply;
    server_await(server, has_read);
    while (server->awaited > 0 && coordinator_turn(coordinator, deadline))
        continue;
    if (!coordinator->cancelled)
        server_drop_awaited(server);
    return !coordinator->cancelled;
}

static void add_failed_node(struct coordinator *coordinator, struct failed_nodes *failed_nodes, const char *node,
                            const char *cause)
{
    *ARENA_PUSH(&coordinator->arena, failed_nodes->items, failed_nodes->count) = (struct failed_node){node, cause};
}

void coordinator_list_failed_nodes(struct coordinator *coordinator, struct failed_nodes *failed_nodes)
{
    for (size_t i = 0; i < coordinator->server.member_count; i++) {
        const struct member *member = coordinator->server.members[i];

        if (has_failed(member))
            add_failed_node(coordinator, failed_nodes, member->join.node,
                            member->fault ? member->fault : "it died or stopped answering");
    }
}

static void note_absentees(struct coordinator *coordinator, struct failed_nodes *failed_nodes)
{
    const struct strings missing = missing_nodes(coordinator);
    const char *cause = coordinator->lacks_wrapper ? coordinator->plan.findings[0]->headline
                                                   : "it never joined: it is down, or cannot reach this host";

    for (size_t i = 0; i < missing.count; i++)
        add_failed_node(coordinator, failed_nodes, missing.items[i], cause);
    failed_nodes->has_unknown = missing.count == 0;
    coordinator->server.world_size = 0;
}

/* The nodes are numbered anew after each loss, so the probes start again. */
bool coordinator_probe_survivors(struct coordinator *coordinator, struct failed_nodes *failed_nodes)
{
    struct server *server = &coordinator->server;
    bool passed = coordinator_gather(coordinator) && coordinator_probe(coordinator);

    if (!server_is_complete(server) && !coordinator->cancelled)
        note_absentees(coordinator, failed_nodes);
    while (!passed && !coordinator->failure && run_slot(coordinator, NULL)) {
        coordinator_list_failed_nodes(coordinator, failed_nodes);
        server_remove_failed(server);
        if (server->member_count == 0)
            break;
        passed = coordinator_build_step(coordinator) && coordinator_probe(coordinator);
    }
    return passed;
}

static const struct network *passed_network(const struct plan *plan)
{
    for (size_t i = 0; i < plan->network_count; i++)
        if (plan->networks[i].chosen)
            return &plan->networks[i];
    return NULL;
}

static struct bandwidth_test_order order_for(const struct coordinator *coordinator,
                                             const struct tested_network *network, const struct link *link, uint32_t ms)
{
    enum { MOST_STRETCH = 8 };
    const struct inventory *target = &coordinator->step.nodes[link->to].inventory;
    const struct network *ip = network->ip ? network->ip : passed_network(&coordinator->plan);
    const uint32_t timeout = coordinator->deadlines.probe;
    struct bandwidth_test_order order = {
        .way = {link->from, link->to, target->endpoints[ip->endpoints[link->to]].address, .port = target->probe_port},
        .rdma = network->rail != NULL,
        /* A longer deadline is for slower machines. */
        .stream_ms = ms * SMALLER(LARGER(timeout / DEFAULT_TIMEOUT_MS, 1), MOST_STRETCH),
        .timeout_ms = SMALLER(timeout, coordinator->deadlines.reply),
    };

    if (network->rail) {
        order.from = network->rail->ends[link->from];
        order.to = network->rail->ends[link->to];
    }
    return order;
}

bool coordinator_measure(void *context, struct check *check, const struct slot *slot)
{
    struct coordinator *coordinator = context;
    const struct server *server = &coordinator->server;
    struct arena scratch = {0};
    const struct bandwidth_test_order **job_config =
        ARENA_NEW(&scratch, const struct bandwidth_test_order *, server->member_count);

    for (size_t i = 0; i < slot->count; i++) {
        struct bandwidth_test_order *order = ARENA_NEW(&scratch, struct bandwidth_test_order, 1);

        *order = order_for(coordinator, slot->network, slot->links[i], slot->ms);
        job_config[slot->links[i]->from] = order;
    }
    const bool ran = run_slot(coordinator, job_config);
    for (size_t i = 0; i < slot->count; i++) {
        const struct member *member = server->members[slot->links[i]->from];

        slot->measurements[i] =
            has_read(member) ? member->measurement.measurement : (struct measurement){MEASUREMENT_UNTESTED};
    }
    for (size_t node = 0; node < server->member_count; node++)
        check->lost[node] = has_failed(server->members[node]);
    arena_free(&scratch);
    return ran;
}

json_t *coordinator_ask_placement(struct coordinator *coordinator)
{
    struct server *server = &coordinator->server;
    const int64_t deadline = now_ms() + coordinator->deadlines.reply;

    channel_send(&server->members[0]->channel, "placement", NULL);
    while (!server->placement && !server->members[0]->lost && coordinator_turn(coordinator, deadline))
        continue;
    return json_object_get(server->placement, "tasks");
}
