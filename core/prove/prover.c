#include "core/prove/prover.h"

#include "core/base/clock.h"
#include "core/base/file.h"
#include "core/base/string.h"

#include <ifaddrs.h>
#include <net/if_arp.h>
#include <string.h>
#include <sys/ioctl.h>

enum { FIRST_RETRY_MS = 25, LONGEST_RETRY_MS = 400 };

/* The kernel has no route, and will have none a moment later. */
static bool is_settled(enum result result)
{
    return result == RESULT_PASSED || result == RESULT_NO_ROUTE;
}

static void record(struct probe *probe, enum result result)
{
    probe->prover->settled -= is_settled(probe->result);
    probe->result = LARGER(probe->result, result);
    probe->prover->settled += is_settled(probe->result);
}

/* Timing waits for the other probes, or for the first retry, so that it has the links to itself. */
static void start_timing(struct prover *prover)
{
    for (const struct probe *probe = prover->probes; probe < prover->probes + prover->probe_count; probe++)
        if (probe->destination.to == prover->peers[0].node && probe->path == PATH_ROUTED &&
            probe->result == RESULT_PASSED)
            transfer_timer_add(&prover->timer, &probe->destination, probe->address);
    transfer_timer_run(&prover->timer);
}

static void probe_ended(struct call *call)
{
    struct probe *probe = call->context;
    struct prover *prover = probe->prover;

    if (call->local_errno) {
        prover->local_errno = call->local_errno;
        return;
    }
    record(probe, call->result);
    if (call->result == RESULT_PASSED) {
        call_stop(&probe->first);
        call_stop(&probe->latest);
        if (probe->path == PATH_ROUTED)
            rail_prover_use_way(&prover->rails, &probe->destination);
    }
    if (prover->settled == prover->probe_count)
        start_timing(prover);
}

/* Two full packets at least, so that one is full whatever the headers take. */
static uint32_t probe_size(const struct card_address *address)
{
    enum { SMALLEST_MTU = 1500, LARGEST_MTU = 65536 };

    return 2 * SMALLER(LARGER(address->mtu, SMALLEST_MTU), LARGEST_MTU);
}

static void attempt(struct probe *probe, struct call *call)
{
    const struct prover *prover = probe->prover;

    if (call_is_active(call))
        record(probe, call->result);
    call->ended = probe_ended;
    call->context = probe;
    call_start(call, prover->loop, prover->secret, &probe->destination, PURPOSE_PROBE, probe_size(probe->address));
}

static void retry(void *context)
{
    struct prover *prover = context;
    const int64_t pause = (now_ms() - prover->started_ms) / 3;

    for (struct probe *probe = prover->probes; probe < prover->probes + prover->probe_count; probe++)
        if (probe->result != RESULT_PASSED)
            attempt(probe, call_is_active(&probe->first) ? &probe->latest : &probe->first);
    start_timing(prover);
    rail_prover_run(&prover->rails, true);
    timer_set(&prover->retry, SMALLER(LARGER(pause, FIRST_RETRY_MS), LONGEST_RETRY_MS));
}

static const struct card_address *own_address_on(const struct card *self, uint32_t network)
{
    for (size_t i = 0; network != 0 && i < self->address_count; i++)
        if (self->addresses[i].network == network)
            return &self->addresses[i];
    return NULL;
}

static struct probe *add_probe(struct prover *prover, const struct card *peer, const struct card_address *address,
                               enum path path)
{
    struct probe *probe = ARENA_PUSH(prover->arena, prover->probes, prover->probe_count);

    *probe = (struct probe){.prover = prover, .address = address, .path = path};
    probe->destination = (struct destination){
        .from = prover->self->node,
        .to = peer->node,
        .address = address->address,
        .port = path == PATH_MASTER ? peer->master_port : peer->probe_port,
    };
    return probe;
}

static void plan_probes(struct prover *prover, const struct card *peer, const struct card_address *address)
{
    const struct card_address *own = own_address_on(prover->self, address->network);

    add_probe(prover, peer, address, PATH_ROUTED);
    if (own) {
        const struct address source = route_source(&address->address);

        if (!address_equal(&source, &own->address))
            add_probe(prover, peer, address, PATH_BOUND)->destination.source = own->address;
    }
    if (peer->master_port)
        add_probe(prover, peer, address, PATH_MASTER);
}

bool prover_start(struct prover *prover, bool check_names)
{
    if (!timer_open(&prover->retry, prover->loop, retry, prover) ||
        !transfer_timer_open(&prover->timer, prover->loop, prover->secret))
        return false;
    for (const struct card *peer = prover->peers; peer < prover->peers + prover->peer_count; peer++)
        for (size_t i = 0; i < peer->address_count; i++)
            plan_probes(prover, peer, &peer->addresses[i]);
    if (check_names)
        name_check_start(&prover->names, prover->arena, prover->loop, prover->peers, prover->peer_count);

    rail_prover_start(&prover->rails, prover->peers, prover->peer_count);
    prover->started_ms = now_ms();
    for (struct probe *probe = prover->probes; probe < prover->probes + prover->probe_count; probe++)
        attempt(probe, &probe->first);
    /* Many probes take longer to finish, and retrying them all early would only add to the load. */
    timer_set(&prover->retry, FIRST_RETRY_MS + (int64_t)prover->probe_count);
    return true;
}

bool prover_is_settled(const struct prover *prover)
{
    return prover->settled == prover->probe_count && !prover->timer.running && !name_check_is_running(&prover->names) &&
           rail_prover_is_settled(&prover->rails);
}

/* Whether ARP has had no answer for an address on one of this node's subnets: a dead link, and not a firewall. */
static bool lacks_neighbour(int fd, const struct ifaddrs *interfaces, const struct address *target)
{
    struct arpreq request = {0};
    union socket_address address;
    bool asked = false;

    if (target->family != AF_INET)
        return false;
    memcpy(&request.arp_pa, &address, address_to_socket(target, 0, &address));
    for (const struct ifaddrs *entry = interfaces; entry; entry = entry->ifa_next) {
        if (!entry->ifa_addr || entry->ifa_addr->sa_family != AF_INET)
            continue;
        string_copy(request.arp_dev, sizeof request.arp_dev, entry->ifa_name);
        if (ioctl(fd, SIOCGARP, &request) != 0)
            continue;
        if (request.arp_flags & ATF_COM)
            return false;
        asked = true;
    }
    return asked;
}

static enum result furthest(const struct probe *probe)
{
    const enum result first = call_is_active(&probe->first) ? probe->first.result : RESULT_SILENT;
    const enum result latest = call_is_active(&probe->latest) ? probe->latest.result : RESULT_SILENT;

    return LARGER(probe->result, LARGER(first, latest));
}

static void collect_misses(const struct prover *prover, struct arena *arena, struct evidence *evidence)
{
    struct ifaddrs *interfaces = NULL;
    int fd = -1;

    if (prover->settled < prover->probe_count && getifaddrs(&interfaces) == 0)
        fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    for (const struct probe *probe = prover->probes; probe < prover->probes + prover->probe_count; probe++) {
        enum result result = furthest(probe);

        if (result == RESULT_PASSED) {
            evidence->passed++;
            continue;
        }
        if ((result == RESULT_SILENT || result == RESULT_REFUSED) &&
            lacks_neighbour(fd, interfaces, &probe->destination.address))
            result = RESULT_NO_NEIGHBOUR;
        *ARENA_PUSH(arena, evidence->misses, evidence->miss_count) =
            (struct miss){probe->destination.to, probe->address->endpoint, probe->path, result};
    }
    freeifaddrs(interfaces);
    close_fd(&fd);
}

static bool was_proven(const struct prover *prover, uint32_t node, const struct address *address)
{
    for (const struct probe *probe = prover->probes; probe < prover->probes + prover->probe_count; probe++)
        if (probe->destination.to == node && probe->path == PATH_ROUTED &&
            address_equal(&probe->destination.address, address))
            return probe->result == RESULT_PASSED;
    return false;
}

static void collect_bad_names(const struct prover *prover, struct arena *arena, struct evidence *evidence)
{
    for (size_t i = 0; i < prover->names.count; i++) {
        const struct bad_name name = name_check_result(&prover->names, i);

        if (!was_proven(prover, name.node, &name.resolved))
            *ARENA_PUSH(arena, evidence->bad_names, evidence->bad_name_count) = name;
    }
}

struct evidence prover_evidence(const struct prover *prover, struct arena *arena)
{
    struct evidence evidence = {.busy = prover->timer.running};

    collect_misses(prover, arena, &evidence);
    collect_bad_names(prover, arena, &evidence);
    rail_prover_evidence(&prover->rails, arena, &evidence);
    for (size_t i = 0; i < prover->timer.count; i++)
        if (prover->timer.links[i].rounds > 0)
            *ARENA_PUSH(arena, evidence.rates, evidence.rate_count) = transfer_timer_rate(&prover->timer, i);
    return evidence;
}

void prover_stop(struct prover *prover)
{
    for (size_t i = 0; i < prover->probe_count; i++) {
        call_stop(&prover->probes[i].first);
        call_stop(&prover->probes[i].latest);
    }
    rail_prover_stop(&prover->rails);
    watch_stop(&prover->retry);
    transfer_timer_close(&prover->timer);
}

static void verdict_heard(struct call *call)
{
    struct prover *prover = call->context;

    if (call->result == RESULT_PASSED && call->reply.answer != 0)
        prover->verdict = call->reply.answer;
}

void prover_ask_verdict(struct prover *prover)
{
    for (struct probe *probe = prover->probes; probe < prover->probes + prover->probe_count; probe++) {
        if (probe->result != RESULT_PASSED || probe->path != PATH_ROUTED)
            continue;
        struct call *call = call_is_active(&probe->first) ? &probe->latest : &probe->first;
        call->ended = verdict_heard;
        call->context = prover;
        call_start(call, prover->loop, prover->secret, &probe->destination, PURPOSE_VERDICT, 0);
    }
}
