/* Gives each task the nearest NICs, spread evenly among those that are equally near. */
#include "core/bind/place.h"

#include <stdlib.h>

struct candidate {
    uint8_t nic; /* its index in the topology */
    size_t load;
    struct locality locality;
};

/* One task's cost to reach each candidate. Lower is nearer. */
struct costs {
    uint8_t to[MAX_NICS], lowest;
};

/* One kind of fabric: the one with the most bandwidth. Plain Ethernet counts only where there is none. */
static enum device_kind best_kind(const struct place_request *request)
{
    const struct topology *topology = request->topology;
    uint64_t weights[DEVICE_KINDS] = {0};
    enum device_kind best = DEVICE_ETHERNET;

    for (const struct device *nic = topology->nics; nic < topology->nics + topology->nic_count; nic++)
        if (nic->kind != DEVICE_ETHERNET && (request->all_ports || !nic->down))
            weights[nic->kind] += LARGER(nic->link_mbs, 1);
    for (enum device_kind kind = 0; kind < DEVICE_KINDS; kind++)
        if (weights[kind] > weights[best])
            best = kind;
    return best;
}

/* A NIC at a quarter of the fastest link's speed or less is a management port, and not just a degraded link. */
static size_t find_candidates(const struct place_request *request, struct candidate *candidates)
{
    const struct topology *topology = request->topology;
    const enum device_kind kind = best_kind(request);
    uint32_t fastest = 0;
    size_t count = 0;

    for (int pass = 1; pass <= 2; pass++) {
        for (const struct device *nic = topology->nics; nic < topology->nics + topology->nic_count; nic++) {
            if (nic->kind != kind || (nic->down && !request->all_ports))
                continue;
            fastest = LARGER(fastest, nic->link_mbs);
            if (pass == 2 && (nic->link_mbs == 0 || nic->link_mbs > fastest / 4))
                candidates[count++] =
                    (struct candidate){(uint8_t)(nic - topology->nics), 0, locality_of(topology, &nic->cpus)};
        }
    }
    return count;
}

/* Below one PCIe switch, a deeper common bridge is nearer. Within a NUMA node, a NIC's cache makes no difference. */
static struct costs find_costs(const struct place_request *request, const struct candidate *candidates, size_t count,
                               const struct task_binding *binding)
{
    const struct topology *topology = request->topology;
    const struct device *gpu = binding->gpu_count ? &topology->gpus[request->gpus->gpus[binding->gpus[0]]] : NULL;
    const struct locality from = locality_of(topology, gpu ? &gpu->cpus : &binding->cpus);
    struct costs costs = {.lowest = UINT8_MAX};

    for (size_t i = 0; i < count; i++) {
        const size_t shared = gpu ? shared_bridges(gpu, &topology->nics[candidates[i].nic]) : 0;
        const enum distance distance = locality_distance(&from, &candidates[i].locality);

        costs.to[i] = shared > 1
                          ? MAX_PCI_DEPTH - shared
                          : MAX_PCI_DEPTH + (shared == 1 ? DISTANCE_HOST_BRIDGE : LARGER(distance, DISTANCE_NUMA));
        costs.lowest = SMALLER(costs.lowest, costs.to[i]);
    }
    return costs;
}

static void assign_first_nic(struct candidate *candidates, size_t count, const struct costs *costs,
                             struct task_binding *binding)
{
    struct candidate *best = NULL;

    for (size_t i = 0; i < count; i++)
        if (costs->to[i] == costs->lowest && (!best || candidates[i].load < best->load))
            best = &candidates[i];
    if (!best)
        return;
    best->load++;
    binding->nics[binding->nic_count++] = best->nic;
    binding->nic_distance = costs->lowest < MAX_PCI_DEPTH ? DISTANCE_SWITCH : costs->lowest - MAX_PCI_DEPTH;
}

bool assign_nics(const struct place_request *request, struct task_binding *bindings)
{
    const size_t tasks = request->tasks;
    struct candidate *candidates = calloc(request->topology->nic_count + 1, sizeof *candidates);
    struct costs *costs = calloc(tasks, sizeof *costs);
    const bool allocated = candidates && costs;
    const size_t count = allocated ? find_candidates(request, candidates) : 0;

    for (size_t task = 0; count > 0 && task < tasks; task++)
        costs[task] = find_costs(request, candidates, count, &bindings[task]);
    /* Tasks with a near NIC choose first, so that those that are far from all of them even out the load. */
    for (int cost = 0; count > 0 && cost <= MAX_PCI_DEPTH + DISTANCE_REMOTE; cost++)
        for (size_t task = 0; task < tasks; task++)
            if (costs[task].lowest == cost)
                assign_first_nic(candidates, count, &costs[task], &bindings[task]);
    /* An unused NIC goes to the near task that has the fewest. A node's only task gets them all. */
    for (size_t i = 0; i < count; i++) {
        struct task_binding *fewest = NULL;

        for (size_t task = 0; candidates[i].load == 0 && task < tasks; task++)
            if ((tasks == 1 || costs[task].to[i] == costs[task].lowest) &&
                (!fewest || bindings[task].nic_count < fewest->nic_count))
                fewest = &bindings[task];
        if (fewest)
            fewest->nics[fewest->nic_count++] = candidates[i].nic;
    }
    free(candidates);
    free(costs);
    return allocated;
}
