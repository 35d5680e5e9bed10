#include "core/probe/prober.h"

#include "core/util/clock.h"
#include "core/util/os/file.h"
#include "core/util/string.h"

#include <ifaddrs.h>
#include <net/if_arp.h>
#include <string.h>
#include <sys/ioctl.h>

enum { FIRST_RETRY_MS = 25, LONGEST_RETRY_MS = 400 };

/* The first connection stays open in case the link is only slow. Retries use the other, in case packets were lost. */
struct probe {
    struct prober *prober;
    struct destination destination;
    const struct peer_address *address;
    enum path path;
    enum result result;
    struct call_error error;
    struct connection first, latest;
};

/* A missing route is final: it will not appear a moment later. */
static bool is_settled(enum result result)
{
    return result == RESULT_PASSED || result == RESULT_NO_ROUTE;
}

static void record(struct probe *probe, const struct connection *connection)
{
    if (connection->result < probe->result)
        return;
    probe->prober->settled -= is_settled(probe->result);
    probe->prober->settled += is_settled(connection->result);
    probe->result = connection->result;
    probe->error = connection->error;
}

/* The speed ranking waits for the other probes, or for the first retry, so that it has the links to itself. */
static void start_ranking(struct prober *prober)
{
    for (const struct probe *probe = prober->probes; probe < prober->probes + prober->probe_count; probe++)
        if (probe->destination.to == prober->peers[0].node && probe->path == PATH_ROUTED &&
            probe->result == RESULT_PASSED)
            speed_ranking_add(&prober->ranking, &probe->destination, probe->address);
    speed_ranking_run(&prober->ranking);
}

static void probe_ended(struct connection *connection)
{
    struct probe *probe = connection->context;
    struct prober *prober = probe->prober;

    if (connection->result == RESULT_NO_ROUTE && is_local_error((int)connection->error.code)) {
        prober->local_errno = (int)connection->error.code;
        return;
    }
    record(probe, connection);
    if (connection->result == RESULT_PASSED) {
        connection_stop(&probe->first);
        connection_stop(&probe->latest);
        if (probe->path == PATH_ROUTED)
            rail_prober_add_path(&prober->rails, &probe->destination);
    }
    if (prober->settled == prober->probe_count)
        start_ranking(prober);
}

/* Twice the MTU, so that at least one packet is full-size. */
static uint32_t probe_size(const struct peer_address *address)
{
    enum { SMALLEST_MTU = 1500, LARGEST_MTU = 65536 };

    return 2 * SMALLER(LARGER(address->mtu, SMALLEST_MTU), LARGEST_MTU);
}

static void start_connection(struct probe *probe, void (*ended)(struct connection *), uint32_t size)
{
    struct connection *connection = watch_is_active(&probe->first.watch) ? &probe->latest : &probe->first;

    if (watch_is_active(&connection->watch))
        record(probe, connection);
    connection->ended = ended;
    connection->context = probe;
    connection_start(connection, probe->prober->loop, probe->prober->secret, &probe->destination, size);
}

static void retry(void *context)
{
    struct prober *prober = context;
    const int64_t pause = (now_ms() - prober->started_ms) / 3;

    for (struct probe *probe = prober->probes; probe < prober->probes + prober->probe_count; probe++)
        if (probe->result != RESULT_PASSED)
            start_connection(probe, probe_ended, probe_size(probe->address));
    start_ranking(prober);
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

static void resolve_names(void *context)
{
    const struct prober *prober = context;

    for (size_t i = 0; i < prober->name_count; i++)
        prober->names[i].resolved = resolve_name(prober->names[i].name);
}

/* torchrun and JAX connect to a name and not to an address. For the first node, JAX uses Slurm's name for it. */
static void start_resolver(struct prober *prober)
{
    for (const struct peer_info *peer = prober->peers; peer < prober->peers + prober->peer_count; peer++) {
        *ARENA_PUSH(prober->arena, prober->names, prober->name_count) = (struct bad_name){peer->node, peer->hostname};
        if (peer->node == 0 && !streq(peer->name, peer->hostname))
            *ARENA_PUSH(prober->arena, prober->names, prober->name_count) = (struct bad_name){peer->node, peer->name};
    }
    loop_worker_start(&prober->resolver, prober->loop, resolve_names, NULL, prober);
}

bool prober_start(struct prober *prober, bool check_names)
{
    if (!timer_open(&prober->retry, prober->loop, retry, prober) ||
        !speed_ranking_open(&prober->ranking, prober->tester))
        return false;
    for (const struct peer_info *peer = prober->peers; peer < prober->peers + prober->peer_count; peer++)
        for (size_t i = 0; i < peer->address_count; i++)
            plan_probes(prober, peer, &peer->addresses[i]);
    if (check_names)
        start_resolver(prober);
    prober->rails = (struct rail_prober){.tester = prober->tester, .self = prober->self};

    rail_prober_start(&prober->rails, prober->peers, prober->peer_count);
    prober->started_ms = now_ms();
    for (struct probe *probe = prober->probes; probe < prober->probes + prober->probe_count; probe++)
        start_connection(probe, probe_ended, probe_size(probe->address));
    /* Many probes take longer to finish, and retrying them all early would only add to the load. */
    timer_set(&prober->retry, FIRST_RETRY_MS + (int64_t)prober->probe_count);
    return true;
}

bool prober_is_settled(const struct prober *prober)
{
    return prober->settled == prober->probe_count && !prober->ranking.current &&
           !loop_worker_is_running(&prober->resolver) && rail_prober_is_settled(&prober->rails);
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
    const enum result first = watch_is_active(&probe->first.watch) ? probe->first.result : RESULT_SILENT;
    const enum result latest = watch_is_active(&probe->latest.watch) ? probe->latest.result : RESULT_SILENT;

    return LARGER(probe->result, LARGER(first, latest));
}

static void collect_failures(const struct prober *prober, struct arena *arena, struct probe_results *results)
{
    struct ifaddrs *interfaces = NULL;
    int fd = -1;

    if (prober->settled < prober->probe_count && getifaddrs(&interfaces) == 0)
        fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    for (const struct probe *probe = prober->probes; probe < prober->probes + prober->probe_count; probe++) {
        enum result result = furthest(probe);
        const struct call_error error = result == probe->result ? probe->error : (struct call_error){0};

        if (result == RESULT_PASSED) {
            results->passed++;
            continue;
        }
        if ((result == RESULT_SILENT || result == RESULT_REFUSED) &&
            lacks_neighbour(fd, interfaces, &probe->destination.address))
            result = RESULT_NO_NEIGHBOUR;
        *ARENA_PUSH(arena, results->failures, results->failure_count) =
            (struct probe_failure){probe->destination.to, probe->address->endpoint, probe->path, result, error};
    }
    freeifaddrs(interfaces);
    close_fd(&fd);
}

static bool has_passed(const struct prober *prober, uint32_t node, const struct address *address)
{
    for (const struct probe *probe = prober->probes; probe < prober->probes + prober->probe_count; probe++)
        if (probe->destination.to == node && probe->path == PATH_ROUTED &&
            address_equal(&probe->destination.address, address))
            return probe->result == RESULT_PASSED;
    return false;
}

static void collect_bad_names(const struct prober *prober, struct arena *arena, struct probe_results *results)
{
    for (size_t i = 0; i < prober->name_count; i++) {
        struct bad_name name = {prober->names[i].node, prober->names[i].name};

        if (prober->resolver.done)
            name.resolved = prober->names[i].resolved;
        if (!has_passed(prober, name.node, &name.resolved))
            *ARENA_PUSH(arena, results->bad_names, results->bad_name_count) = name;
    }
}

struct probe_results prober_results(const struct prober *prober, struct arena *arena)
{
    struct probe_results results = {0};

    collect_failures(prober, arena, &results);
    collect_bad_names(prober, arena, &results);
    rail_prober_results(&prober->rails, arena, &results);
    speed_ranking_results(&prober->ranking, arena, &results);
    return results;
}

void prober_stop(struct prober *prober)
{
    for (size_t i = 0; i < prober->probe_count; i++) {
        connection_stop(&prober->probes[i].first);
        connection_stop(&prober->probes[i].latest);
    }
    rail_prober_stop(&prober->rails);
    watch_stop(&prober->retry);
    speed_ranking_close(&prober->ranking);
}

static void verdict_received(struct connection *connection)
{
    const struct probe *probe = connection->context;

    if (connection->result == RESULT_PASSED && connection->reply.verdict != 0)
        probe->prober->verdict = ntohl(connection->reply.verdict);
}

void prober_ask_verdict(struct prober *prober)
{
    for (struct probe *probe = prober->probes; probe < prober->probes + prober->probe_count; probe++)
        if (probe->result == RESULT_PASSED && probe->path == PATH_ROUTED)
            start_connection(probe, verdict_received, 0);
}
