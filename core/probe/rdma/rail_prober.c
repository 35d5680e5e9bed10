#include "core/probe/rdma/rail_prober.h"

#include <unistd.h>

enum { MOST_RUNNING = 96, MOST_TRIES = 8, MOST_EXTRA_ATTEMPTS = 512, FEWEST_EXTRA_A_PEER = 24 };

static void add_attempt(struct rail_prober *prober, struct peer_rails *peer, struct rdma_end from, struct rdma_end to,
                        bool expected)
{
    struct attempt *attempt = ARENA_NEW(prober->arena, struct attempt, 1);

    *attempt = (struct attempt){prober, peer, {peer->peer_info->node, from, to, RDMA_UNTESTED}, expected};
    if (from.gid == NO_GID || to.gid == NO_GID) {
        attempt->outcome.result = RDMA_NO_GID;
        attempt->tries = MOST_TRIES;
    }
    *ARENA_PUSH(prober->arena, prober->attempts, prober->attempt_count) = attempt;
}

static struct rdma_end own_end(const struct peer_port *port)
{
    return (struct rdma_end){port->port, port->own_gid};
}

void rail_prober_start(struct rail_prober *prober, const struct peer_info *peers, size_t peer_count)
{
    const struct peer_info *self = prober->self;

    prober->peers = ARENA_NEW(prober->arena, struct peer_rails, peer_count);
    for (const struct peer_info *peer_info = peers; peer_info < peers + peer_count; peer_info++) {
        if (peer_info->node < self->node || peer_info->port_count == 0 || self->port_count == 0)
            continue;
        struct peer_rails *peer = &prober->peers[prober->peer_count++];

        peer->peer_info = peer_info;
        for (const struct peer_port *own = self->ports; own < self->ports + self->port_count; own++)
            for (const struct peer_port *other = peer_info->ports; other < peer_info->ports + peer_info->port_count;
                 other++)
                if (own->rail != 0 && own->rail == other->rail)
                    add_attempt(prober, peer, own_end(own), own_end(other), true);
    }
}

static bool is_unproven(const struct rail_prober *prober, const struct peer_rails *peer, uint32_t port, bool own)
{
    for (size_t i = 0; i < prober->attempt_count; i++) {
        const struct attempt *attempt = prober->attempts[i];

        if (attempt->peer == peer && attempt->expected &&
            (own ? attempt->outcome.from : attempt->outcome.to).port == port)
            return attempt->outcome.result > RDMA_UNTESTED;
    }
    return true;
}

static void add_other_gids(struct rail_prober *prober, struct peer_rails *peer, const struct peer_port *own,
                           const struct peer_port *other)
{
    for (size_t i = 0; i < own->gid_count; i++)
        for (size_t j = 0; j < other->gid_count; j++)
            if (own->gids[i].kind == other->gids[j].kind &&
                (own->gids[i].index != own->own_gid || other->gids[j].index != other->own_gid))
                add_attempt(prober, peer, (struct rdma_end){own->port, own->gids[i].index},
                            (struct rdma_end){other->port, other->gids[j].index}, false);
}

/* The expected partners come first, in case the attempts run out. */
static void widen(struct rail_prober *prober, struct peer_rails *peer)
{
    const size_t limit = prober->attempt_count + LARGER(MOST_EXTRA_ATTEMPTS / prober->peer_count, FEWEST_EXTRA_A_PEER);
    const struct peer_info *self = prober->self, *peer_info = peer->peer_info;

    peer->widened = true;
    for (int crossing = 0; crossing <= 1; crossing++) {
        for (const struct peer_port *own = self->ports; own < self->ports + self->port_count; own++) {
            for (const struct peer_port *other = peer_info->ports; other < peer_info->ports + peer_info->port_count;
                 other++) {
                if (prober->attempt_count >= limit || (own->rail == 0 || own->rail != other->rail) != crossing ||
                    own->ethernet != other->ethernet || !is_unproven(prober, peer, own->port, true) ||
                    !is_unproven(prober, peer, other->port, false))
                    continue;
                if (crossing)
                    add_attempt(prober, peer, own_end(own), own_end(other), false);
                else
                    add_other_gids(prober, peer, own, other);
            }
        }
    }
}

static void finish(struct attempt *attempt, enum rdma_result result)
{
    /* Evidence of a fault is not lost to a later try that could not even start. */
    if (result != RDMA_UNTESTED)
        attempt->outcome.result = result;
    attempt->tries++;
    attempt->running = false;
    attempt->prober->running--;
}

static void rdma_probe_ended(void *context)
{
    struct attempt *attempt = (struct attempt *)((char *)context - offsetof(struct attempt, rdma_probe));

    if (attempt->rdma_probe.outcome.error.call)
        attempt->outcome.error = attempt->rdma_probe.outcome.error;
    finish(attempt, attempt->rdma_probe.outcome.result);
    rail_prober_run(attempt->prober, false);
}

static void call_ended(struct call *call)
{
    struct attempt *attempt = call->context;

    if (call->result != RESULT_PASSED) {
        finish(attempt, RDMA_UNTESTED);
        return;
    }
    attempt->rdma_probe =
        (struct rdma_probe){.node = &attempt->prober->node, .fd = call->kept_fd, .outcome = attempt->outcome};
    loop_worker_start(&attempt->rdma_probe.worker, attempt->prober->loop, rdma_probe_call, rdma_probe_ended,
                      &attempt->rdma_probe);
    if (!loop_worker_is_running(&attempt->rdma_probe.worker)) {
        close(call->kept_fd);
        finish(attempt, RDMA_UNTESTED);
    }
}

/* A failure counts only after a retry on a fresh connection. The long wait for ARP has its retries built in. */
static bool needs_a_try(const struct attempt *attempt)
{
    const enum rdma_result result = attempt->outcome.result;

    return result != RDMA_PASSED && attempt->tries < (attempt->expected && result != RDMA_UNREACHABLE ? 2 : 1);
}

static bool had_first_tries(const struct rail_prober *prober, const struct peer_rails *peer)
{
    for (size_t i = 0; i < prober->attempt_count; i++)
        if (prober->attempts[i]->peer == peer && prober->attempts[i]->tries == 0)
            return false;
    return true;
}

void rail_prober_run(struct rail_prober *prober, bool retry)
{
    for (struct peer_rails *peer = prober->peers; peer < prober->peers + prober->peer_count; peer++)
        if (!peer->widened && had_first_tries(prober, peer))
            widen(prober, peer);
    for (size_t i = 0; i < prober->attempt_count && prober->running < MOST_RUNNING && !prober->node.stopping; i++) {
        struct attempt *attempt = prober->attempts[i];
        const bool again =
            retry && attempt->expected && attempt->outcome.result != RDMA_PASSED && attempt->tries < MOST_TRIES;

        if (attempt->running || attempt->peer->way.port == 0 || !(needs_a_try(attempt) || again))
            continue;
        attempt->running = true;
        prober->running++;
        attempt->call = (struct call){.ended = call_ended, .context = attempt};
        call_start(&attempt->call, prober->loop, prober->secret, &attempt->peer->way, PURPOSE_RDMA, 0);
    }
}

void rail_prober_use_way(struct rail_prober *prober, const struct destination *way)
{
    for (struct peer_rails *peer = prober->peers; peer < prober->peers + prober->peer_count; peer++) {
        if (peer->peer_info->node == way->to && peer->way.port == 0) {
            peer->way = *way;
            rail_prober_run(prober, false);
        }
    }
}

void rail_prober_answer(struct rail_prober *prober, int fd)
{
    struct rdma_probe *rdma_probe = ARENA_NEW(prober->arena, struct rdma_probe, 1);

    *rdma_probe = (struct rdma_probe){.node = &prober->node, .fd = fd};
    loop_worker_start(&rdma_probe->worker, prober->loop, rdma_probe_answer, NULL, rdma_probe);
    if (!loop_worker_is_running(&rdma_probe->worker))
        close(fd);
}

bool rail_prober_is_busy(const struct rail_prober *prober)
{
    for (size_t i = 0; i < prober->attempt_count; i++)
        if (needs_a_try(prober->attempts[i]))
            return true;
    return false;
}

bool rail_prober_is_settled(const struct rail_prober *prober)
{
    for (size_t i = 0; i < prober->attempt_count; i++)
        if (prober->attempts[i]->expected && prober->attempts[i]->outcome.result > RDMA_UNTESTED)
            return false;
    return !rail_prober_is_busy(prober);
}

void rail_prober_results(const struct rail_prober *prober, struct arena *arena, struct probe_results *probe_results)
{
    for (size_t i = 0; i < prober->attempt_count; i++) {
        const struct attempt *attempt = prober->attempts[i];
        const bool passed = attempt->outcome.result == RDMA_PASSED;

        probe_results->passed += passed;
        if (passed != attempt->expected)
            *ARENA_PUSH(arena, probe_results->rdma_outcomes, probe_results->rdma_outcome_count) = attempt->outcome;
    }
    probe_results->busy |= rail_prober_is_busy(prober);
}

void rail_prober_stop(struct rail_prober *prober)
{
    prober->node.stopping = true;
    for (size_t i = 0; i < prober->attempt_count; i++)
        call_stop(&prober->attempts[i]->call);
}
