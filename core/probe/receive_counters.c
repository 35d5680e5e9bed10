/* Tells a dead link from a firewall. The ARP table cannot, for as long as it holds entries from before the fault. */
#include "core/probe/prober.h"

#include "core/util/clock.h"

#include <ifaddrs.h>
#include <linux/if_link.h>
#include <string.h>

enum { SHORTEST_WATCH_MS = 100, STRAY_PACKETS = 2 };

static const struct rtnl_link_stats *find_counters(const struct ifaddrs *entries, const struct address *address)
{
    for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next) {
        const struct address own = address_from_socket(entry->ifa_addr);

        /* Only an interface's link-layer entry has data. */
        for (const struct ifaddrs *link = entries; address_equal(&own, address) && link; link = link->ifa_next)
            if (link->ifa_data && strcmp(link->ifa_name, entry->ifa_name) == 0)
                return link->ifa_data;
    }
    return NULL;
}

/* By own address; UINT32_MAX where the kernel does not say. */
static uint32_t *read_packets(const struct peer_info *self, struct arena *arena)
{
    uint32_t *packets = ARENA_NEW(arena, uint32_t, self->address_count);
    struct ifaddrs *entries = NULL;

    if (getifaddrs(&entries) != 0)
        entries = NULL;
    for (size_t i = 0; i < self->address_count; i++) {
        const struct rtnl_link_stats *counters = find_counters(entries, &self->addresses[i].address);

        packets[i] = counters ? counters->rx_packets : UINT32_MAX;
    }
    freeifaddrs(entries);
    return packets;
}

void receive_counters_start(struct prober *prober)
{
    if (prober->received.read_ms == 0)
        prober->received = (struct receive_counters){read_packets(prober->self, prober->arena), now_ms()};
}

void receive_counters_results(const struct prober *prober, struct arena *arena, struct probe_results *results)
{
    const struct receive_counters *before = &prober->received;

    if (results->failure_count == 0 || before->read_ms == 0 || now_ms() - before->read_ms < SHORTEST_WATCH_MS)
        return;
    const uint32_t *packets = read_packets(prober->self, arena);

    for (size_t i = 0; i < prober->self->address_count; i++)
        if (packets[i] != UINT32_MAX && packets[i] - before->packets[i] <= STRAY_PACKETS)
            *ARENA_PUSH(arena, results->idle, results->idle_count) =
                (struct idle_endpoint){prober->self->addresses[i].endpoint};
}
