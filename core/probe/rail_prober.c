/*
 * Probes the RDMA rails to the peers with higher node numbers; one probe covers both directions. It starts with the
 * port pairs that the coordinator expects to work, and the job's GIDs. Where those fail, it tries other GIDs and ports.
 */
#include "core/probe/prober.h"

enum { MAX_RUNNING = 96, MAX_TRIES = 8, MAX_EXTRA_PROBES = 512, MIN_EXTRA_PER_PEER = 24 };

struct rail_peer {
    const struct peer_info *info;
    struct destination path; /* its port is 0 until a TCP probe has passed */
    size_t untried;          /* probes whose first try has not ended */
    bool has_extra_probes;
};

struct rdma_probe {
    struct prober *prober;
    struct rail_peer *peer;
    struct rdma_outcome outcome;
    bool expected;
    uint32_t tries;
    struct link_test test;
};

static void add_probe(struct prober *prober, struct rail_peer *peer, struct rdma_end from, struct rdma_end to,
                      bool expected)
{
    struct rdma_probe *probe = ARENA_NEW(prober->arena, struct rdma_probe, 1);

    *probe = (struct rdma_probe){prober, peer, {peer->info->node, from, to, RDMA_UNTESTED}, expected};
    if (from.gid == NO_GID || to.gid == NO_GID) {
        probe->outcome.result = RDMA_NO_GID;
        probe->tries = MAX_TRIES;
    }
    peer->untried += probe->tries == 0;
    *ARENA_PUSH(prober->arena, prober->rails.probes, prober->rails.probe_count) = probe;
}

static struct rdma_end job_end(const struct peer_port *port)
{
    return (struct rdma_end){port->port, port->own_gid};
}

void rail_prober_start(struct prober *prober)
{
    const struct peer_info *self = prober->self;

    prober->rails.peers = ARENA_NEW(prober->arena, struct rail_peer, prober->peer_count);
    for (const struct peer_info *info = prober->peers; info < prober->peers + prober->peer_count; info++) {
        if (info->node < self->node || info->port_count == 0 || self->port_count == 0)
            continue;
        struct rail_peer *peer = &prober->rails.peers[prober->rails.peer_count++];

        peer->info = info;
        for (const struct peer_port *own = self->ports; own < self->ports + self->port_count; own++)
            for (const struct peer_port *other = info->ports; other < info->ports + info->port_count; other++)
                if (own->rail != 0 && own->rail == other->rail)
                    add_probe(prober, peer, job_end(own), job_end(other), true);
    }
}

/* Whether a port's expected probe to this peer failed, or it has none. */
static bool needs_extra(const struct prober *prober, const struct rail_peer *peer, uint32_t port, bool own)
{
    for (size_t i = 0; i < prober->rails.probe_count; i++) {
        const struct rdma_probe *probe = prober->rails.probes[i];

        if (probe->peer == peer && probe->expected && (own ? probe->outcome.from : probe->outcome.to).port == port)
            return probe->outcome.result > RDMA_UNTESTED;
    }
    return true;
}

static void add_other_gids(struct prober *prober, struct rail_peer *peer, const struct peer_port *own,
                           const struct peer_port *other)
{
    for (size_t i = 0; i < own->gid_count; i++)
        for (size_t j = 0; j < other->gid_count; j++)
            if (own->gids[i].kind == other->gids[j].kind &&
                (own->gids[i].index != own->own_gid || other->gids[j].index != other->own_gid))
                add_probe(prober, peer, (struct rdma_end){own->port, own->gids[i].index},
                          (struct rdma_end){other->port, other->gids[j].index}, false);
}

/* Other GIDs on the same rail come before ports of other rails, since the number of probes is limited. */
static void add_extra_probes(struct prober *prober, struct rail_peer *peer)
{
    const size_t limit =
        prober->rails.probe_count + LARGER(MAX_EXTRA_PROBES / prober->rails.peer_count, MIN_EXTRA_PER_PEER);
    const struct peer_info *self = prober->self, *info = peer->info;

    peer->has_extra_probes = true;
    for (int cross_rail = 0; cross_rail <= 1; cross_rail++) {
        for (const struct peer_port *own = self->ports; own < self->ports + self->port_count; own++) {
            for (const struct peer_port *other = info->ports; other < info->ports + info->port_count; other++) {
                if (prober->rails.probe_count >= limit || (own->rail == 0 || own->rail != other->rail) != cross_rail ||
                    own->ethernet != other->ethernet || !needs_extra(prober, peer, own->port, true) ||
                    !needs_extra(prober, peer, other->port, false))
                    continue;
                if (cross_rail)
                    add_probe(prober, peer, job_end(own), job_end(other), false);
                else
                    add_other_gids(prober, peer, own, other);
            }
        }
    }
}

static void probe_ended(struct link_test *test)
{
    static const enum rdma_result results[] = {
        [TRANSPORT_PASSED] = RDMA_PASSED,   [TRANSPORT_UNTESTED] = RDMA_UNTESTED,
        [TRANSPORT_NO_REPLY] = RDMA_SILENT, [TRANSPORT_UNREACHABLE] = RDMA_UNREACHABLE,
        [TRANSPORT_CORRUPT] = RDMA_CORRUPT,
    };
    struct rdma_probe *probe = test->context;

    /* A later try that could not start does not erase the evidence of a fault. */
    if (test->link.result.status != TRANSPORT_UNTESTED || probe->outcome.result == RDMA_UNTESTED) {
        probe->outcome.result = results[test->link.result.status];
        probe->outcome.error = test->link.result.error;
    }
    probe->peer->untried -= probe->tries++ == 0;
    probe->prober->rails.running--;
    rail_prober_run(probe->prober, false);
}

/* A failure counts only after a retry on a new connection. RDMA_UNREACHABLE already includes ARP's own retries. */
static bool needs_try(const struct rdma_probe *probe)
{
    const enum rdma_result result = probe->outcome.result;

    return result != RDMA_PASSED && probe->tries < (probe->expected && result != RDMA_UNREACHABLE ? 2 : 1);
}

void rail_prober_run(struct prober *prober, bool retry)
{
    for (struct rail_peer *peer = prober->rails.peers; peer < prober->rails.peers + prober->rails.peer_count; peer++)
        if (!peer->has_extra_probes && peer->untried == 0)
            add_extra_probes(prober, peer);
    for (size_t i = 0; i < prober->rails.probe_count && prober->rails.running < MAX_RUNNING && !prober->stopped; i++) {
        struct rdma_probe *probe = prober->rails.probes[i];
        const struct rdma_outcome *outcome = &probe->outcome;
        const bool again = retry && probe->expected && outcome->result != RDMA_PASSED && probe->tries < MAX_TRIES;

        if (loop_worker_is_running(&probe->test.worker) || probe->peer->path.port == 0 || !(needs_try(probe) || again))
            continue;
        const struct link_test_request request = {probe->peer->path, TRANSPORT_VERBS, outcome->from, outcome->to,
                                                  .timeout_ms = prober->tester->setup_timeout_ms};

        prober->rails.running++;
        probe->test = (struct link_test){prober->tester, request, probe_ended, probe};
        link_test_start(&probe->test);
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

bool rail_prober_is_settled(const struct rail_prober *rails)
{
    for (size_t i = 0; i < rails->probe_count; i++)
        if (needs_try(rails->probes[i]) ||
            (rails->probes[i]->expected && rails->probes[i]->outcome.result > RDMA_UNTESTED))
            return false;
    return true;
}

void rail_prober_results(const struct rail_prober *rails, struct arena *arena, struct probe_results *results)
{
    for (size_t i = 0; i < rails->probe_count; i++) {
        const struct rdma_probe *probe = rails->probes[i];
        const bool passed = probe->outcome.result == RDMA_PASSED;

        results->passed += passed;
        results->busy |= needs_try(probe);
        if (passed != probe->expected)
            *ARENA_PUSH(arena, results->rdma_outcomes, results->rdma_outcome_count) = probe->outcome;
    }
}

void rail_prober_stop(const struct rail_prober *rails)
{
    for (size_t i = 0; i < rails->probe_count; i++)
        link_test_stop(&rails->probes[i]->test);
}
