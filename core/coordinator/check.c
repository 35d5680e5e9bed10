/* The coordinator's part in `check`. Unlike a launch, it goes on without a node that fails. */
#include "core/coordinator/coordinator.h"

#include "core/util/clock.h"

static bool has_measured(const struct member *member)
{
    return NODE_STATE(member)->measurement.slot == COORDINATOR_OF(member)->slot;
}

/* Every node gets a message, even an empty request, so that a hung node is not mistaken for a dead link. */
static bool run_slot(struct coordinator *coordinator, const struct link_test_request *requests)
{
    struct server *server = &coordinator->server;
    struct bandwidth_test_message message = {++coordinator->slot};

    for (size_t i = 0; requests && i < server->member_count; i++)
        message.slot_ms = LARGER(message.slot_ms, 2 * (requests[i].timeout_ms + requests[i].stream_ms) +
                                                      (requests[i].transport != TRANSPORT_TCP) * server->reply_ms);
    for (size_t i = 0; i < server->member_count; i++) {
        if (requests)
            message.request = requests[i];
        channel_send(&server->members[i]->channel, "measure", record_to_json(bandwidth_test_message_fields, &message));
    }
    server_wait(server, has_measured, now_ms() + message.slot_ms + server->reply_ms);
    if (!coordinator->cancelled)
        server_drop_awaited(server);
    TRACE_PHASE("bandwidth test", "round %u", coordinator->slot);
    return !coordinator->cancelled;
}

void coordinator_list_failed_nodes(struct coordinator *coordinator, struct failed_nodes *failed_nodes)
{
    for (size_t i = 0; i < coordinator->server.member_count; i++) {
        const struct member *member = coordinator->server.members[i];

        if (member_has_failed(member))
            *ARENA_PUSH(&coordinator->arena, failed_nodes->items, failed_nodes->count) =
                (struct failed_node){member->join.node, member->fault ? member->fault : "it died or stopped answering"};
    }
}

static void add_missing_nodes(struct coordinator *coordinator, struct failed_nodes *failed_nodes)
{
    const struct strings missing = missing_nodes(coordinator);
    const char *cause = coordinator->lacks_installation
                            ? arena_copy(&coordinator->arena, finding_summary(coordinator->plan.findings[0]).text)
                            : "it never joined: it is down, or cannot reach this host";

    for (size_t i = 0; i < missing.count; i++)
        *ARENA_PUSH(&coordinator->arena, failed_nodes->items, failed_nodes->count) =
            (struct failed_node){missing.items[i], cause};
    failed_nodes->has_unknown = missing.count == 0;
    coordinator->server.world_size = 0;
}

/* The nodes are numbered anew after each loss, so the probes start again. */
bool coordinator_probe_remaining(struct coordinator *coordinator, struct failed_nodes *failed_nodes)
{
    struct server *server = &coordinator->server;
    bool passed = coordinator_gather(coordinator) && coordinator_probe(coordinator);

    if (!server_is_complete(server) && !coordinator->cancelled)
        add_missing_nodes(coordinator, failed_nodes);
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

static struct link_test_request request_for(const struct coordinator *coordinator, const struct tested_network *network,
                                            const struct link *link, uint32_t ms)
{
    enum { MAX_FACTOR = 8 };
    const struct inventory *target = &coordinator->step.nodes[link->to].inventory;
    const struct network *ip = network->ip ? network->ip : passed_network(&coordinator->plan);
    const uint32_t timeout = coordinator->deadlines.probe;

    return (struct link_test_request){
        .destination = {link->from, link->to, target->endpoints[ip->endpoints[link->to]].address,
                        .port = target->probe_port},
        .transport = network->rail ? TRANSPORT_VERBS : TRANSPORT_TCP,
        .from = network->rail ? network->rail->ends[link->from] : (struct rdma_end){0},
        .to = network->rail ? network->rail->ends[link->to] : (struct rdma_end){0},
        /* A user who raises the timeout has slower machines. */
        .stream_ms = ms * SMALLER(LARGER(timeout / DEFAULT_TIMEOUT_MS, 1), MAX_FACTOR),
        .timeout_ms = SMALLER(timeout, coordinator->deadlines.reply),
    };
}

bool coordinator_measure(void *context, struct check *check, const struct slot *slot)
{
    struct coordinator *coordinator = context;
    const struct server *server = &coordinator->server;
    struct arena scratch = {0};
    struct link_test_request *requests = ARENA_NEW(&scratch, struct link_test_request, server->member_count);

    for (size_t i = 0; i < slot->count; i++)
        requests[slot->links[i]->from] = request_for(coordinator, slot->network, slot->links[i], slot->ms);
    const bool ran = run_slot(coordinator, requests);
    for (size_t i = 0; i < slot->count; i++) {
        const struct member *member = server->members[slot->links[i]->from];

        slot->measurements[i] = has_measured(member) ? NODE_STATE(member)->measurement.measurement
                                                     : (struct measurement){MEASUREMENT_UNTESTED};
        if (slot->measurements[i].error.call)
            TRACE("%s from %s: %s, code %u", slot->network->name, member->join.node,
                  call_error_text(&slot->measurements[i].error).text, slot->measurements[i].error.code);
    }
    for (size_t node = 0; node < server->member_count; node++)
        check->lost[node] = member_has_failed(server->members[node]);
    arena_free(&scratch);
    return ran;
}

json_t *coordinator_ask_placement(struct coordinator *coordinator)
{
    struct server *server = &coordinator->server;
    const int64_t deadline = now_ms() + coordinator->deadlines.reply;

    channel_send(&server->members[0]->channel, "placement", NULL);
    while (!coordinator->placement && !server->members[0]->lost && server_turn(server, deadline))
        continue;
    return json_object_get(coordinator->placement, "tasks");
}
