/*
 * Runs the probe phase. Its timeout counts only the time in which every agent was answering, so a node that is busy or
 * frozen is not mistaken for a network fault.
 */
#include "core/coordinator/coordinator.h"

#include "core/util/clock.h"
#include "core/util/string.h"

enum { FIRST_POLL_MS = 40, LONGEST_POLL_MS = 250 };

void coordinator_send_peer_lists(struct coordinator *coordinator, const bool *probers)
{
    const struct step *step = &coordinator->step;
    struct arena scratch = {0};
    const char **peer_list = ARENA_NEW(&scratch, const char *, step->node_count);
    size_t peers[MAX_PEERS];

    for (size_t node = 0; node < step->node_count; node++) {
        const struct peer_info peer_info = targets_peer_info(&scratch, step, &coordinator->targets, node);

        peer_list[node] = json_compact(&scratch, record_to_row(peer_info_fields, &peer_info));
    }
    /* Each node's entry goes to many nodes, so the messages are put together from their text. */
    struct text message = text_new(&scratch);
    for (size_t node = 0; node < step->node_count; node++) {
        if (probers && !probers[node])
            continue;
        const size_t peer_count = choose_peers(node, step->node_count, peers);

        message.length = 0;
        text_append(&message, "{\"type\":\"probe\",\"items\":[");
        text_append(&message, peer_list[node]);
        for (size_t i = 0; i < peer_count; i++)
            text_item(&message, ",", peer_list[peers[i]]);
        text_append(&message, "]}");
        channel_send_text(&coordinator->server.members[node]->channel, message.string);
    }
    arena_free(&scratch);
}

static bool is_settled(const struct member *member)
{
    return NODE_STATE(member)->results.settled;
}

static bool has_answered_poll(const struct member *member)
{
    return NODE_STATE(member)->results.poll >= COORDINATOR_OF(member)->poll;
}

static bool has_resources(const struct member *member)
{
    return NODE_STATE(member)->has_resources;
}

static void update_plan(struct coordinator *coordinator)
{
    for (size_t i = 0; i < coordinator->step.node_count; i++) {
        coordinator->step.nodes[i].resources = NODE_STATE(coordinator->server.members[i])->resources;
        coordinator->step.nodes[i].probe_results = NODE_STATE(coordinator->server.members[i])->results.probe_results;
    }
    coordinator->plan_is_stale = false;
    arena_free(&coordinator->plan_arena);
    coordinator->plan = make_plan(&coordinator->plan_arena, &coordinator->step, &coordinator->targets);
}

struct probe_progress {
    size_t failures;
    bool settled, busy;
};

static struct probe_progress sum_progress(const struct server *server)
{
    struct probe_progress progress = {.settled = true};

    for (size_t i = 0; i < server->member_count; i++) {
        const struct results_message *report = &NODE_STATE(server->members[i])->results;

        progress.failures += report->probe_results.failure_count + report->probe_results.rdma_outcome_count;
        progress.settled &= report->settled;
        progress.busy |= report->probe_results.busy;
    }
    return progress;
}

/* Lets the probes run for a while, and then collects fresh results from every node. */
static bool run_round(struct coordinator *coordinator, uint32_t length_ms, bool may_settle)
{
    struct server *server = &coordinator->server;
    const int64_t latest = now_ms() + LARGER(length_ms, server->reply_ms / 3);
    int64_t end = now_ms() + length_ms;

    server_await(server, is_settled);
    for (size_t awaited = server->awaited; server->failed_count == 0 && server_turn(server, end);
         awaited = server->awaited) {
        if (may_settle && server->awaited == 0)
            return true;
        /* While the reports of a large step keep coming, a poll would only ask for them twice. */
        if (server->awaited < awaited)
            end = LARGER(end, SMALLER(latest, now_ms() + (int64_t)server->member_count / 64));
    }
    coordinator->step.probed_ms += length_ms;
    server_broadcast(server, "poll", json_pack("{sI}", "poll", (json_int_t)++coordinator->poll));
    return server_collect(server, has_answered_poll);
}

static uint32_t next_round_ms(const struct coordinator *coordinator)
{
    const uint32_t probed = coordinator->step.probed_ms, timeout = coordinator->plan.wait_ms;
    /* A poll of thousands of nodes takes a while itself, and where all is well their reports come without one. */
    const uint32_t shortest = FIRST_POLL_MS + (uint32_t)coordinator->step.node_count / 16;
    const uint32_t length = SMALLER(LARGER(probed / 2, shortest), LONGEST_POLL_MS);

    return timeout > probed ? SMALLER(length, LARGER(timeout - probed, FIRST_POLL_MS)) : length;
}

/* Probes that are still coming in are a sign of load, not of a fault. So the wait is twice the time of the last one. */
static bool is_final(const struct coordinator *coordinator, const struct probe_progress *now, uint32_t progress_ms)
{
    const uint32_t probed = coordinator->step.probed_ms, timeout = coordinator->step.timeout_ms;
    const uint32_t wait = coordinator->plan.wait_ms;

    if (wait == 0 || (now->failures == 0 && !now->busy) || (now->settled && wait < timeout))
        return true;
    if (probed >= timeout)
        return probed > progress_ms;
    return probed >= wait && probed >= 2 * progress_ms && !now->busy;
}

/* RDMA probes have their own timeouts, and ARP's is longer than the step's. An unfinished one counts as untested. */
static bool awaits_rdma(const struct coordinator *coordinator, int64_t end)
{
    return coordinator->plan.awaits_rdma && coordinator->plan.wait_ms > 0 &&
           now_ms() < end - coordinator->deadlines.reply;
}

static bool run_probes(struct coordinator *coordinator)
{
    const int64_t end = now_ms() + deadlines_probing(&coordinator->deadlines) - LONGEST_POLL_MS;
    struct probe_progress before = {.failures = SIZE_MAX};
    uint32_t progress_ms = 0;

    coordinator_send_peer_lists(coordinator, NULL);
    while (run_round(coordinator, next_round_ms(coordinator), !before.settled)) {
        const struct probe_progress now = sum_progress(&coordinator->server);

        if (now.failures < before.failures)
            progress_ms = coordinator->step.probed_ms;
        before = now;
        /* The final plan is always a fresh one, since its messages state how long the probes ran. */
        if (coordinator->plan_is_stale || is_final(coordinator, &now, progress_ms))
            update_plan(coordinator);
        if (is_final(coordinator, &now, progress_ms) && !awaits_rdma(coordinator, end))
            return true;
        if (now_ms() >= end) {
            coordinator->failure = "the nodes were too busy to finish their probes";
            return false;
        }
    }
    return false;
}

static bool finds_new_fault(const struct coordinator *coordinator, const bool *probers)
{
    for (size_t i = 0; i < coordinator->step.node_count; i++)
        if (probers[i] && has_new_fault(&NODE_STATE(coordinator->server.members[i])->results.probe_results,
                                        &coordinator->step.nodes[i].probe_results))
            return true;
    return false;
}

bool coordinator_confirm_results(struct coordinator *coordinator, const bool *probers)
{
    enum { RETRY_MS = 300 };
    struct server *server = &coordinator->server;
    const int64_t began = now_ms();
    const uint32_t probed_ms = coordinator->step.probed_ms;
    bool holds = false, may_change = true, settled = false;

    /* The plan's results are copies, so these may be replaced. A node that does not probe has nothing to wait for. */
    for (size_t i = 0; i < server->member_count; i++)
        NODE_STATE(server->members[i])->results =
            (struct results_message){.poll = probers[i] ? 0 : UINT32_MAX, .settled = !probers[i]};
    coordinator->takes_results = true;
    coordinator_send_peer_lists(coordinator, probers);
    while (!holds && may_change && run_round(coordinator, FIRST_POLL_MS, !settled)) {
        const struct probe_progress now = sum_progress(server);

        settled = now.settled;
        holds = !now.busy && !finds_new_fault(coordinator, probers);
        may_change = now_ms() - began < (now.busy ? coordinator->deadlines.probe : RETRY_MS);
    }
    coordinator->takes_results = false;
    coordinator->step.probed_ms = probed_ms;
    return holds && server->failed_count == 0;
}

static void trace_failure(const struct step *step, const struct node *node, const char *transport, size_t peer,
                          uint32_t target, const struct call_error *error)
{
    const struct inventory *to = peer < step->node_count ? &step->nodes[peer].inventory : &(const struct inventory){0};
    const bool tcp = streq(transport, "TCP");

    if (target < (tcp ? to->endpoint_count : to->rdma.port_count))
        TRACE("%s probe from %s to %s (%s): %s%s%.0u", transport, node->inventory.name, to->name,
              tcp ? address_host(&to->endpoints[target].address).text : to->rdma.ports[target].device,
              error->call ? call_error_text(error).text : "no reply", error->code ? ", code " : "", error->code);
}

static void trace_failures(const struct step *step, const struct node *node)
{
    const struct probe_failure *tcp = node->probe_results.failures;
    const struct rdma_outcome *rdma = node->probe_results.rdma_outcomes;

    for (size_t i = 0; i < node->probe_results.failure_count; i++)
        trace_failure(step, node, "TCP", tcp[i].node, tcp[i].endpoint, &tcp[i].error);
    for (size_t i = 0; i < node->probe_results.rdma_outcome_count; i++)
        if (rdma[i].result != RDMA_PASSED)
            trace_failure(step, node, "RDMA", rdma[i].node, rdma[i].to.port, &rdma[i].error);
}

bool coordinator_probe(struct coordinator *coordinator)
{
    coordinator->takes_results = true;
    bool passed = coordinator->targets.one_host || run_probes(coordinator);
    coordinator->takes_results = false;

    server_await(&coordinator->server, has_resources);
    if (passed && (coordinator->server.awaited > 0 || coordinator->targets.one_host)) {
        passed = server_collect(&coordinator->server, has_resources);
        if (passed)
            update_plan(coordinator);
    }
    TRACE_PHASE("probe and plan", "%u poll(s), %zu finding(s)", coordinator->poll, coordinator->plan.finding_count);
    for (size_t i = 0; trace_enabled && passed && i < coordinator->step.node_count; i++)
        trace_failures(&coordinator->step, &coordinator->step.nodes[i]);
    return passed;
}
