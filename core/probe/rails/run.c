/* Runs the RDMA probes, and retries them. A probe that has not finished is reported as pending, never as failed. */
#include "core/probe/rails/rails.h"

#include "core/util/clock.h"

#include <errno.h>

enum { MAX_RUNNING = 96, MAX_TRIES = 8, ARP_ATTEMPT_MS = 1000 };

static void add_peer(struct prober *prober, const struct peer_info *info, enum transport_id transport)
{
    struct rail_peer *peer = &prober->rails.peers[prober->rails.peer_count++];

    *peer = (struct rail_peer){prober, info, transport};
    add_first_probes(peer);
}

/* libfabric's endpoints are costly, so its probes go only to the next node, in a ring. */
void rail_prober_start(struct prober *prober)
{
    const struct peer_info *self = prober->self;

    prober->rails.peers = ARENA_NEW(prober->arena, struct rail_peer, prober->peer_count + 1);
    for (const struct peer_info *info = prober->peers; info < prober->peers + prober->peer_count; info++)
        if (info->node > self->node && info->port_count > 0 && self->port_count > 0)
            add_peer(prober, info, TRANSPORT_VERBS);
    if (self->domain_count > 0 && (prober->peer_count > 1 || self->node == 0))
        add_peer(prober, &prober->peers[0], TRANSPORT_LIBFABRIC);
}

static bool is_unresolved(const struct rdma_probe *probe)
{
    return probe->outcome.result == RDMA_UNREACHABLE && probe->outcome.error.code == ETIMEDOUT;
}

/* Between separate rails ARP is never answered, so those probes retry it only where it has proved to be slow. */
static uint32_t resolve_ms(const struct rdma_probe *probe)
{
    const struct prober *prober = probe->peer->prober;

    return probe->role == ROLE_EXPECTED || prober->rails.resolves_slowly ? prober->tester->settings.resolve_ms : 0;
}

/* A silent pair counts as failed only after a retry on a new connection. */
static bool needs_try(const struct rdma_probe *probe)
{
    const enum rdma_result result = probe->outcome.result;

    if (is_unresolved(probe))
        return probe->test.request.resolve_ms < resolve_ms(probe);
    if (result == RDMA_PASSED || result == RDMA_UNREACHABLE || result == RDMA_NO_GID)
        return false;
    return probe->tries < (probe->role == ROLE_EXPECTED || result == RDMA_UNTESTED ? 2 : 1);
}

/* While the launch waits, a rail that has failed gets further tries. */
static bool deserves_retry(const struct rdma_probe *probe)
{
    return probe->role == ROLE_EXPECTED && !probe->standby && probe->outcome.result != RDMA_PASSED &&
           probe->outcome.result != RDMA_NO_GID && probe->tries < MAX_TRIES;
}

static void probe_ended(struct link_test *test)
{
    static const enum rdma_result results[] = {
        [TRANSPORT_PASSED] = RDMA_PASSED,   [TRANSPORT_UNTESTED] = RDMA_UNTESTED,
        [TRANSPORT_NO_REPLY] = RDMA_SILENT, [TRANSPORT_UNREACHABLE] = RDMA_UNREACHABLE,
        [TRANSPORT_CORRUPT] = RDMA_CORRUPT,
    };
    struct rdma_probe *probe = test->context;
    struct prober *prober = probe->peer->prober;

    /* A later try that could not start does not erase the evidence of a fault, and does not add to it. */
    if (test->link.result.status != TRANSPORT_UNTESTED || probe->outcome.result == RDMA_UNTESTED || needs_try(probe)) {
        probe->outcome.result = results[test->link.result.status];
        probe->outcome.error = test->link.result.error;
    }
    prober->rails.resolves_slowly |=
        probe->outcome.result == RDMA_PASSED && now_ms() - probe->started_ms >= ARP_ATTEMPT_MS;
    probe->tries++;
    probe->running = false;
    prober->rails.running--;
    rail_prober_run(prober, false);
}

static void start_probe(struct rdma_probe *probe)
{
    enum { WIRING_DIVISOR = 4, CONNECTING_FACTOR = 4 };
    const struct rail_peer *peer = probe->peer;
    const struct transport_settings *settings = &peer->prober->tester->settings;
    struct link_test_request request = {peer->path,
                                        peer->transport,
                                        probe->outcome.from,
                                        probe->outcome.to,
                                        .timeout_ms = settings->setup_timeout_ms,
                                        .resolve_ms = resolve_ms(probe),
                                        .ping_ms = settings->ping_ms};

    /* Healthy launches wait for the first kind to fail. libfabric's ping includes the time to connect. */
    if (probe->role == ROLE_WIRING)
        request.ping_ms /= WIRING_DIVISOR;
    if (peer->transport == TRANSPORT_LIBFABRIC)
        request.ping_ms *= CONNECTING_FACTOR;
    peer->prober->rails.running++;
    probe->running = true;
    probe->started_ms = now_ms();
    probe->test = (struct link_test){peer->prober->tester, request, probe_ended, probe};
    link_test_start(&probe->test);
}

/* The search for alternatives does not wait for a probe that is still retrying ARP. */
static bool has_first_result(const struct rdma_probe *probe)
{
    const int64_t overdue_ms = 2 * (int64_t)probe->peer->prober->tester->settings.ping_ms;

    return probe->tries > 0 || (probe->running && now_ms() - probe->started_ms > overdue_ms);
}

static void add_further_probes(struct rail_peer *peer, bool retry)
{
    bool can_search = !peer->has_searched;

    for (size_t i = 0; i < peer->probe_count; i++) {
        struct rdma_probe *probe = peer->probes[i];

        if (!has_first_result(probe))
            can_search &= probe->standby || (probe->role != ROLE_EXPECTED && retry);
        else if (probe->role == ROLE_EXPECTED && probe->outcome.result != RDMA_PASSED && !probe->has_alternatives)
            add_other_gids(probe);
    }
    if (can_search)
        add_other_ports(peer);
}

static bool is_due(const struct rdma_probe *probe, bool retry)
{
    return !probe->running && (needs_try(probe) || (retry && deserves_retry(probe)));
}

void rail_prober_run(struct prober *prober, bool retry)
{
    struct rail_prober *rails = &prober->rails;

    for (struct rail_peer *peer = rails->peers; peer < rails->peers + rails->peer_count; peer++) {
        add_further_probes(peer, retry);
        for (size_t i = 0;
             i < peer->probe_count && peer->path.port != 0 && rails->running < MAX_RUNNING && !prober->stopped; i++)
            if (is_due(peer->probes[i], retry))
                start_probe(peer->probes[i]);
    }
}

void rail_prober_add_path(struct prober *prober, const struct destination *path)
{
    for (struct rail_peer *peer = prober->rails.peers; peer < prober->rails.peers + prober->rails.peer_count; peer++) {
        if (peer->info->node == path->to && peer->path.port == 0) {
            peer->path = *path;
            rail_prober_run(prober, false);
        }
    }
}

static bool is_pending(const struct rdma_probe *probe)
{
    return needs_try(probe) || (probe->running && probe->role != ROLE_EXPECTED);
}

bool rail_prober_is_settled(const struct rail_prober *rails)
{
    for (const struct rail_peer *peer = rails->peers; peer < rails->peers + rails->peer_count; peer++)
        for (size_t i = 0; i < peer->probe_count; i++)
            if (!peer->probes[i]->standby && (is_pending(peer->probes[i]) || deserves_retry(peer->probes[i])))
                return false;
    return true;
}

static void add_result(const struct rdma_probe *probe, struct arena *arena, struct probe_results *results)
{
    struct rdma_outcome outcome = probe->outcome;

    outcome.pending = is_pending(probe);
    outcome.result = outcome.pending ? RDMA_UNTESTED : outcome.result;
    results->passed += outcome.result == RDMA_PASSED;
    if (probe->peer->transport == TRANSPORT_LIBFABRIC)
        *ARENA_PUSH(arena, results->libfabric_outcomes, results->libfabric_outcome_count) = outcome;
    else if (probe->role != ROLE_EXPECTED || outcome.result != RDMA_PASSED)
        *ARENA_PUSH(arena, results->rdma_outcomes, results->rdma_outcome_count) = outcome;
}

void rail_prober_results(const struct rail_prober *rails, struct arena *arena, struct probe_results *results)
{
    for (const struct rail_peer *peer = rails->peers; peer < rails->peers + rails->peer_count; peer++)
        for (size_t i = 0; i < peer->probe_count; i++)
            add_result(peer->probes[i], arena, results);
}

void rail_prober_stop(const struct rail_prober *rails)
{
    for (const struct rail_peer *peer = rails->peers; peer < rails->peers + rails->peer_count; peer++)
        for (size_t i = 0; i < peer->probe_count; i++)
            link_test_stop(&peer->probes[i]->test);
}
