/* Repeats the launch's probes, and keeps the failures on the networks that the job uses. */
#include "core/coordinator/coordinator.h"

#include "core/util/clock.h"

static struct node_watch *watch_of(const struct coordinator *coordinator, size_t node)
{
    return &NODE_STATE(coordinator->server.members[node])->watch;
}

void forget_probe(struct coordinator *coordinator)
{
    for (size_t i = 0; i < coordinator->server.member_count; i++) {
        struct node_watch *node = watch_of(coordinator, i);

        node->failed_paths = NULL;
        node->failed_path_count = 0;
        node->answers_probes = false;
    }
    arena_free(&coordinator->watch.probe_arena);
    coordinator->watch.probed = NULL;
}

/* The node's endpoint on which its ranks have connections into this subnet, or NONE. */
static size_t job_endpoint(const struct coordinator *coordinator, size_t node, size_t network)
{
    const struct node_sample *sample = &watch_of(coordinator, node)->sample;
    const size_t endpoint = network == NONE ? NONE : coordinator->targets.networks[network][node];

    for (size_t i = 0; endpoint != NONE && i < sample->address_count; i++)
        if (address_equal(&sample->addresses[i].address,
                          &coordinator->step.nodes[node].inventory.endpoints[endpoint].address))
            return endpoint;
    return NONE;
}

static void add_path(struct coordinator *coordinator, size_t from, struct failed_path path, struct call_error error)
{
    struct arena *arena = &coordinator->watch.probe_arena;
    struct node_watch *node = watch_of(coordinator, from);

    path.error = error.call ? arena_copy(arena, call_error_text(&error).text) : "no answer";
    if (!watch_of(coordinator, path.peer)->has_finished)
        *ARENA_PUSH(arena, node->failed_paths, node->failed_path_count) = path;
}

static void add_tcp_failure(struct coordinator *coordinator, size_t from, const struct probe_failure *failure)
{
    const struct step *step = &coordinator->step;
    const struct plan *launch = &coordinator->plan;

    if (failure->path != PATH_ROUTED || failure->node >= step->node_count ||
        failure->endpoint >= step->nodes[failure->node].inventory.endpoint_count)
        return;
    const size_t network = coordinator->targets.endpoints[failure->node][failure->endpoint].network;
    const size_t own = job_endpoint(coordinator, from, network);
    if (own != NONE && (network >= launch->network_count || launch->networks[network].passed))
        add_path(
            coordinator, from,
            (struct failed_path){failure->node, endpoint_interface(&step->nodes[from].inventory, own)->name,
                                 endpoint_interface(&step->nodes[failure->node].inventory, failure->endpoint)->name},
            failure->error);
}

/* A pair may pass with other GIDs than the first that were tried. */
static bool rdma_pair_failed(const struct probe_results *results, const struct rdma_outcome *outcome)
{
    for (const struct rdma_outcome *other = results->rdma_outcomes;
         other < results->rdma_outcomes + results->rdma_outcome_count; other++)
        if (other->result == RDMA_PASSED && other->node == outcome->node && other->from.port == outcome->from.port &&
            other->to.port == outcome->to.port)
            return false;
    return outcome->result > RDMA_UNTESTED;
}

/* A probe from one rail to another fails on many healthy clusters. */
static bool is_on_job_rail(const struct coordinator *coordinator, size_t from, const struct rdma_outcome *outcome)
{
    const struct plan *launch = &coordinator->plan;
    struct port_target *const *ports = coordinator->targets.rails.ports;

    for (const struct rail *rail = launch->rails; rail < launch->rails + launch->rail_count; rail++)
        if (rail->chosen && rail->ends[from].port == outcome->from.port)
            return rail->ends[outcome->node].port == outcome->to.port;
    return !launch->variables && ports[from][outcome->from.port].rail == ports[outcome->node][outcome->to.port].rail;
}

static void add_rdma_failures(struct coordinator *coordinator, size_t from, const struct probe_results *results)
{
    const struct step *step = &coordinator->step;
    const struct rdma_inventory *own = &step->nodes[from].inventory.rdma;

    for (const struct rdma_outcome *outcome = results->rdma_outcomes;
         outcome < results->rdma_outcomes + results->rdma_outcome_count; outcome++) {
        const struct rdma_inventory *peer =
            outcome->node < step->node_count ? &step->nodes[outcome->node].inventory.rdma : NULL;

        if (peer && outcome->from.port < own->port_count && outcome->to.port < peer->port_count &&
            rdma_pair_failed(results, outcome) && is_on_job_rail(coordinator, from, outcome))
            add_path(coordinator, from,
                     (struct failed_path){outcome->node, own->ports[outcome->from.port].device,
                                          peer->ports[outcome->to.port].device},
                     outcome->error);
    }
}

static bool reached(const struct coordinator *coordinator, const struct probe_results *results, size_t peer)
{
    size_t probed = 0, failed = 0;

    for (size_t i = 0; i < coordinator->step.nodes[peer].inventory.endpoint_count; i++)
        probed += coordinator->targets.endpoints[peer][i].status == ENDPOINT_PROBED;
    for (size_t i = 0; i < results->failure_count; i++)
        failed += results->failures[i].node == peer && results->failures[i].path == PATH_ROUTED;
    return failed < probed;
}

static bool has_answered_poll(const struct member *member)
{
    return NODE_STATE(member)->results.poll == COORDINATOR_OF(member)->poll || member_is_silent(member);
}

static bool is_settled(const struct member *member)
{
    return NODE_STATE(member)->results.settled || member_is_silent(member);
}

static void take_results(struct coordinator *coordinator, size_t node)
{
    const struct results_message *message = &NODE_STATE(coordinator->server.members[node])->results;
    const struct probe_results *results = &message->probe_results;
    size_t peers[MAX_PEERS];

    if (message->poll != coordinator->poll)
        return;
    for (size_t i = 0; i < results->failure_count; i++)
        add_tcp_failure(coordinator, node, &results->failures[i]);
    if (watch_of(coordinator, node)->sample.uses_rdma)
        add_rdma_failures(coordinator, node, results);
    for (size_t i = choose_peers(node, coordinator->step.node_count, peers); i-- > 0;)
        watch_of(coordinator, peers[i])->answers_probes |= reached(coordinator, results, peers[i]);
}

static const char *name_networks(struct coordinator *coordinator)
{
    struct text names = text_new(&coordinator->watch.probe_arena);

    for (size_t network = 0; network < coordinator->targets.network_count; network++) {
        const size_t endpoint = job_endpoint(coordinator, 0, network);

        if (endpoint != NONE && coordinator->targets.endpoints[0][endpoint].status == ENDPOINT_PROBED)
            text_item(&names, ", ", endpoint_interface(&coordinator->step.nodes[0].inventory, endpoint)->name);
    }
    return names.string;
}

void probe_job_networks(struct coordinator *coordinator)
{
    const struct server *server = &coordinator->server;

    forget_probe(coordinator);
    for (size_t i = 0; i < server->member_count; i++) {
        if (watch_of(coordinator, i)->status.refuses_probes)
            return;
        NODE_STATE(server->members[i])->results = (struct results_message){0};
        /* The job's own server listens there by now. */
        coordinator->step.nodes[i].inventory.master_port = 0;
    }
    if (coordinator->targets.one_host || server->member_count < 2)
        return;
    coordinator->takes_results = true;
    coordinator_send_peer_lists(coordinator, NULL);
    watch_wait(coordinator, is_settled, now_ms() + coordinator->deadlines.probe);
    watch_broadcast(coordinator, "poll", json_pack("{sI}", "poll", (json_int_t)++coordinator->poll));
    watch_wait(coordinator, has_answered_poll, now_ms() + coordinator->deadlines.reply);
    coordinator->takes_results = false;
    for (size_t i = 0; i < server->member_count; i++) {
        channel_send(&server->members[i]->channel, "stop_probes", NULL);
        take_results(coordinator, i);
    }
    coordinator->watch.probed = name_networks(coordinator);
    TRACE_PHASE("fresh probe", "%s", coordinator->watch.probed);
}
