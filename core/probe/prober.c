#include "core/probe/prober.h"

#include "core/util/clock.h"
#include "core/util/os/file.h"
#include "core/util/string.h"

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
    probe->prober->settled -= is_settled(probe->result);
    probe->result = LARGER(probe->result, result);
    probe->prober->settled += is_settled(probe->result);
}

/* Timing waits for the other probes, or for the first retry, so that it has the links to itself. */
static void start_timing(struct prober *prober)
{
    for (const struct probe *probe = prober->probes; probe < prober->probes + prober->probe_count; probe++)
        if (probe->destination.to == prober->peers[0].node && probe->path == PATH_ROUTED &&
            probe->result == RESULT_PASSED)
            transfer_timer_add(&prober->timer, &probe->destination, probe->address);
    transfer_timer_run(&prober->timer);
}

static void probe_ended(struct call *call)
{
    struct probe *probe = call->context;
    struct prober *prober = probe->prober;

    if (call->local_errno) {
        prober->local_errno = call->local_errno;
        return;
    }
    if (call->result >= probe->result)
        probe->error = call->error;
    record(probe, call->result);
    if (call->result == RESULT_PASSED) {
        call_stop(&probe->first);
        call_stop(&probe->latest);
        if (probe->path == PATH_ROUTED)
            rail_prober_use_way(&prober->rails, &probe->destination);
    }
    if (prober->settled == prober->probe_count)
        start_timing(prober);
}

/* Two full packets at least, so that one is full whatever the headers take. */
static uint32_t probe_size(const struct peer_address *address)
{
    enum { SMALLEST_MTU = 1500, LARGEST_MTU = 65536 };

    return 2 * SMALLER(LARGER(address->mtu, SMALLEST_MTU), LARGEST_MTU);
}

static void attempt(struct probe *probe, struct call *call)
{
    const struct prober *prober = probe->prober;

    if (call_is_active(call))
        record(probe, call->result);
    call->ended = probe_ended;
    call->context = probe;
    call_start(call, prober->loop, prober->secret, &probe->destination, PURPOSE_PROBE, probe_size(probe->address));
}

static void retry(void *context)
{
    struct prober *prober = context;
    const int64_t pause = (now_ms() - prober->started_ms) / 3;

    for (struct probe *probe = prober->probes; probe < prober->probes + prober->probe_count; probe++)
        if (probe->result != RESULT_PASSED)
            attempt(probe, call_is_active(&probe->first) ? &probe->latest : &probe->first);
    start_timing(prober);
    rail_prober_run(&prober->rails, true);
    timer_set(&prober->retry, SMALLER(LARGER(pause, FIRST_RETRY_MS), LONGEST_RETRY_MS));
}

static const struct peer_address *own_address_on(const struct peer_info *self, uint32_t network)
{
    for (size_t i = 0; network != 0 && i < self->address_count; i++)
        if (self->addresses[i].network == network)
            return &self->addresses[i];
    return NULL;
}

static struct probe *add_probe(struct prober *prober, const struct peer_info *peer, const struct peer_address *address,
                               enum path path)
{
    struct probe *probe = ARENA_PUSH(prober->arena, prober->probes, prober->probe_count);

    *probe = (struct probe){.prober = prober, .address = address, .path = path};
    probe->destination = (struct destination){
        .from = prober->self->node,
        .to = peer->node,
        .address = address->address,
        .port = path == PATH_MASTER ? peer->master_port : peer->probe_port,
    };
    return probe;
}

static void plan_probes(struct prober *prober, const struct peer_info *peer, const struct peer_address *address)
{
    const struct peer_address *own = own_address_on(prober->self, address->network);

    add_probe(prober, peer, address, PATH_ROUTED);
    if (own) {
        const struct address source = route_source(&address->address);

        if (!address_equal(&source, &own->address))
            add_probe(prober, peer, address, PATH_BOUND)->destination.source = own->address;
    }
    if (peer->master_port)
        add_probe(prober, peer, address, PATH_MASTER);
}

bool prober_start(struct prober *prober, bool check_names)
{
    if (!timer_open(&prober->retry, prober->loop, retry, prober) ||
        !transfer_timer_open(&prober->timer, prober->loop, prober->secret))
        return false;
    for (const struct peer_info *peer = prober->peers; peer < prober->peers + prober->peer_count; peer++)
        for (size_t i = 0; i < peer->address_count; i++)
            plan_probes(prober, peer, &peer->addresses[i]);
    if (check_names)
        name_check_start(&prober->names, prober->arena, prober->loop, prober->peers, prober->peer_count);

    rail_prober_start(&prober->rails, prober->peers, prober->peer_count);
    prober->started_ms = now_ms();
    for (struct probe *probe = prober->probes; probe < prober->probes + prober->probe_count; probe++)
        attempt(probe, &probe->first);
    /* Many probes take longer to finish, and retrying them all early would only add to the load. */
    timer_set(&prober->retry, FIRST_RETRY_MS + (int64_t)prober->probe_count);
    return true;
}

bool prober_is_settled(const struct prober *prober)
{
    return prober->settled == prober->probe_count && !prober->timer.running && !name_check_is_running(&prober->names) &&
           rail_prober_is_settled(&prober->rails);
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

static void collect_misses(const struct prober *prober, struct arena *arena, struct probe_results *probe_results)
{
    struct ifaddrs *interfaces = NULL;
    int fd = -1;

    if (prober->settled < prober->probe_count && getifaddrs(&interfaces) == 0)
        fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    for (const struct probe *probe = prober->probes; probe < prober->probes + prober->probe_count; probe++) {
        enum result result = furthest(probe);

        if (result == RESULT_PASSED) {
            probe_results->passed++;
            continue;
        }
        if ((result == RESULT_SILENT || result == RESULT_REFUSED) &&
            lacks_neighbour(fd, interfaces, &probe->destination.address))
            result = RESULT_NO_NEIGHBOUR;
        *ARENA_PUSH(arena, probe_results->failures, probe_results->failure_count) =
            (struct probe_failure){probe->destination.to, probe->address->endpoint, probe->path, result, probe->error};
    }
    freeifaddrs(interfaces);
    close_fd(&fd);
}

static bool was_passed(const struct prober *prober, uint32_t node, const struct address *address)
{
    for (const struct probe *probe = prober->probes; probe < prober->probes + prober->probe_count; probe++)
        if (probe->destination.to == node && probe->path == PATH_ROUTED &&
            address_equal(&probe->destination.address, address))
            return probe->result == RESULT_PASSED;
    return false;
}

static void collect_bad_names(const struct prober *prober, struct arena *arena, struct probe_results *probe_results)
{
    for (size_t i = 0; i < prober->names.count; i++) {
        const struct bad_name name = name_check_result(&prober->names, i);

        if (!was_passed(prober, name.node, &name.resolved))
            *ARENA_PUSH(arena, probe_results->bad_names, probe_results->bad_name_count) = name;
    }
}

struct probe_results prober_results(const struct prober *prober, struct arena *arena)
{
    struct probe_results probe_results = {.busy = prober->timer.running};

    collect_misses(prober, arena, &probe_results);
    collect_bad_names(prober, arena, &probe_results);
    rail_prober_results(&prober->rails, arena, &probe_results);
    for (size_t i = 0; i < prober->timer.count; i++)
        if (prober->timer.links[i].rounds > 0)
            *ARENA_PUSH(arena, probe_results.rates, probe_results.rate_count) = transfer_timer_rate(&prober->timer, i);
    return probe_results;
}

void prober_stop(struct prober *prober)
{
    for (size_t i = 0; i < prober->probe_count; i++) {
        call_stop(&prober->probes[i].first);
        call_stop(&prober->probes[i].latest);
    }
    rail_prober_stop(&prober->rails);
    watch_stop(&prober->retry);
    transfer_timer_close(&prober->timer);
}

static void verdict_heard(struct call *call)
{
    struct prober *prober = call->context;

    if (call->result == RESULT_PASSED && call->reply.answer != 0)
        prober->verdict = call->reply.answer;
}

void prober_ask_verdict(struct prober *prober)
{
    for (struct probe *probe = prober->probes; probe < prober->probes + prober->probe_count; probe++) {
        if (probe->result != RESULT_PASSED || probe->path != PATH_ROUTED)
            continue;
        struct call *call = call_is_active(&probe->first) ? &probe->latest : &probe->first;
        call->ended = verdict_heard;
        call->context = prober;
        call_start(call, prober->loop, prober->secret, &probe->destination, PURPOSE_VERDICT, 0);
    }
}
