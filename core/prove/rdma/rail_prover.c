#include "core/prove/rdma/rail_prover.h"

#include <unistd.h>

enum { MOST_RUNNING = 96, MOST_TRIES = 8, MOST_EXTRA_ATTEMPTS = 512, FEWEST_EXTRA_A_PEER = 24 };

static void add_attempt(struct rail_prover *prover, struct peer_rails *peer, struct rdma_end from, struct rdma_end to,
                        bool expected)
{
    struct attempt *attempt = ARENA_NEW(prover->arena, struct attempt, 1);

    *attempt = (struct attempt){prover, peer, {peer->card->node, from, to, RDMA_UNTESTED}, expected};
    if (from.gid == NO_GID || to.gid == NO_GID) {
        attempt->outcome.result = RDMA_NO_GID;
        attempt->tries = MOST_TRIES;
    }
    *ARENA_PUSH(prover->arena, prover->attempts, prover->attempt_count) = attempt;
}

static struct rdma_end own_end(const struct card_port *port)
{
    return (struct rdma_end){port->port, port->own_gid};
}

void rail_prover_start(struct rail_prover *prover, const struct card *peers, size_t peer_count)
{
    const struct card *self = prover->self;

    prover->peers = ARENA_NEW(prover->arena, struct peer_rails, peer_count);
    for (const struct card *card = peers; card < peers + peer_count; card++) {
        if (card->node < self->node || card->port_count == 0 || self->port_count == 0)
            continue;
        struct peer_rails *peer = &prover->peers[prover->peer_count++];

        peer->card = card;
        for (const struct card_port *own = self->ports; own < self->ports + self->port_count; own++)
            for (const struct card_port *other = card->ports; other < card->ports + card->port_count; other++)
                if (own->rail != 0 && own->rail == other->rail)
                    add_attempt(prover, peer, own_end(own), own_end(other), true);
    }
}

static bool is_unproven(const struct rail_prover *prover, const struct peer_rails *peer, uint32_t port, bool own)
{
    for (size_t i = 0; i < prover->attempt_count; i++) {
        const struct attempt *attempt = prover->attempts[i];

        if (attempt->peer == peer && attempt->expected &&
            (own ? attempt->outcome.from : attempt->outcome.to).port == port)
            return attempt->outcome.result > RDMA_UNTESTED;
    }
    return true;
}

static void add_other_gids(struct rail_prover *prover, struct peer_rails *peer, const struct card_port *own,
                           const struct card_port *other)
{
    for (size_t i = 0; i < own->gid_count; i++)
        for (size_t j = 0; j < other->gid_count; j++)
            if (own->gids[i].kind == other->gids[j].kind &&
                (own->gids[i].index != own->own_gid || other->gids[j].index != other->own_gid))
                add_attempt(prover, peer, (struct rdma_end){own->port, own->gids[i].index},
                            (struct rdma_end){other->port, other->gids[j].index}, false);
}

/* The expected partners come first, in case the attempts run out. */
static void widen(struct rail_prover *prover, struct peer_rails *peer)
{
    const size_t limit = prover->attempt_count + LARGER(MOST_EXTRA_ATTEMPTS / prover->peer_count, FEWEST_EXTRA_A_PEER);
    const struct card *self = prover->self, *card = peer->card;

    peer->widened = true;
    for (int crossing = 0; crossing <= 1; crossing++) {
        for (const struct card_port *own = self->ports; own < self->ports + self->port_count; own++) {
            for (const struct card_port *other = card->ports; other < card->ports + card->port_count; other++) {
                if (prover->attempt_count >= limit || (own->rail == 0 || own->rail != other->rail) != crossing ||
                    own->ethernet != other->ethernet || !is_unproven(prover, peer, own->port, true) ||
                    !is_unproven(prover, peer, other->port, false))
                    continue;
                if (crossing)
                    add_attempt(prover, peer, own_end(own), own_end(other), false);
                else
                    add_other_gids(prover, peer, own, other);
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
    attempt->prover->running--;
}

static void trial_ended(void *context)
{
    struct attempt *attempt = (struct attempt *)((char *)context - offsetof(struct attempt, trial));

    finish(attempt, attempt->trial.outcome.result);
    rail_prover_run(attempt->prover, false);
}

static void call_ended(struct call *call)
{
    struct attempt *attempt = call->context;

    if (call->result != RESULT_PASSED) {
        finish(attempt, RDMA_UNTESTED);
        return;
    }
    attempt->trial = (struct trial){.node = &attempt->prover->node, .fd = call->kept_fd, .outcome = attempt->outcome};
    chore_start(&attempt->trial.chore, attempt->prover->loop, trial_call, &attempt->trial);
    attempt->trial.chore.ended = trial_ended;
    if (!chore_is_running(&attempt->trial.chore)) {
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

static bool had_first_tries(const struct rail_prover *prover, const struct peer_rails *peer)
{
    for (size_t i = 0; i < prover->attempt_count; i++)
        if (prover->attempts[i]->peer == peer && prover->attempts[i]->tries == 0)
            return false;
    return true;
}

void rail_prover_run(struct rail_prover *prover, bool retry)
{
    for (struct peer_rails *peer = prover->peers; peer < prover->peers + prover->peer_count; peer++)
        if (!peer->widened && had_first_tries(prover, peer))
            widen(prover, peer);
    for (size_t i = 0; i < prover->attempt_count && prover->running < MOST_RUNNING && !prover->node.stopping; i++) {
        struct attempt *attempt = prover->attempts[i];
        const bool again =
            retry && attempt->expected && attempt->outcome.result != RDMA_PASSED && attempt->tries < MOST_TRIES;

        if (attempt->running || attempt->peer->way.port == 0 || !(needs_a_try(attempt) || again))
            continue;
        attempt->running = true;
        prover->running++;
        attempt->call = (struct call){.ended = call_ended, .context = attempt};
        call_start(&attempt->call, prover->loop, prover->secret, &attempt->peer->way, PURPOSE_RDMA, 0);
    }
}

void rail_prover_use_way(struct rail_prover *prover, const struct destination *way)
{
    for (struct peer_rails *peer = prover->peers; peer < prover->peers + prover->peer_count; peer++) {
        if (peer->card->node == way->to && peer->way.port == 0) {
            peer->way = *way;
            rail_prover_run(prover, false);
        }
    }
}

void rail_prover_answer(struct rail_prover *prover, int fd)
{
    struct trial *trial = ARENA_NEW(prover->arena, struct trial, 1);

    *trial = (struct trial){.node = &prover->node, .fd = fd};
    chore_start(&trial->chore, prover->loop, trial_answer, trial);
    if (!chore_is_running(&trial->chore))
        close(fd);
}

bool rail_prover_is_busy(const struct rail_prover *prover)
{
    for (size_t i = 0; i < prover->attempt_count; i++)
        if (needs_a_try(prover->attempts[i]))
            return true;
    return false;
}

bool rail_prover_is_settled(const struct rail_prover *prover)
{
    for (size_t i = 0; i < prover->attempt_count; i++)
        if (prover->attempts[i]->expected && prover->attempts[i]->outcome.result > RDMA_UNTESTED)
            return false;
    return !rail_prover_is_busy(prover);
}

void rail_prover_evidence(const struct rail_prover *prover, struct arena *arena, struct evidence *evidence)
{
    for (size_t i = 0; i < prover->attempt_count; i++) {
        const struct attempt *attempt = prover->attempts[i];
        const bool passed = attempt->outcome.result == RDMA_PASSED;

        evidence->passed += passed;
        if (passed != attempt->expected)
            *ARENA_PUSH(arena, evidence->surprises, evidence->surprise_count) = attempt->outcome;
    }
    evidence->busy |= rail_prover_is_busy(prover);
}

void rail_prover_stop(struct rail_prover *prover)
{
    prover->node.stopping = true;
    for (size_t i = 0; i < prover->attempt_count; i++)
        call_stop(&prover->attempts[i]->call);
}
