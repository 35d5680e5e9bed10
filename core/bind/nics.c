/* Gives each task the nearest NICs, spread evenly among those that are equally near. */
#include "core/bind/place.h"

#include <stdlib.h>

/* Smaller is nearer. Below one switch, a deeper common bridge is nearer still. */
typedef uint8_t remoteness;

struct dealer {
    const struct place_request *request;
    struct task_binding *bindings;
    uint8_t nics[MAX_NICS];
    size_t nic_count;
    size_t load[MAX_NICS];
    remoteness (*table)[MAX_NICS + 1]; /* by task, then by candidate; the last column holds the row's least */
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

static void find_candidates(struct dealer *dealer)
{
    enum { SLOWER_BY = 4 }; /* a management port, and not just a link that trained narrow */
    const struct topology *topology = dealer->request->topology;
    const enum device_kind kind = best_kind(dealer->request);
    uint32_t fastest = 0;

    for (int pass = 1; pass <= 2; pass++) {
        for (size_t i = 0; i < topology->nic_count; i++) {
            const struct device *nic = &topology->nics[i];

            if (nic->kind != kind || (nic->down && !dealer->request->all_ports))
                continue;
            fastest = LARGER(fastest, nic->link_mbs);
            if (pass == 2 && (nic->link_mbs == 0 || nic->link_mbs > fastest / SLOWER_BY))
                dealer->nics[dealer->nic_count++] = (uint8_t)i;
        }
    }
}

static remoteness measure(const struct device *gpu, const struct locality *from, const struct device *nic,
                          const struct locality *nic_locality)
{
    const size_t shared = gpu ? shared_bridges(gpu, nic) : 0;
    const enum distance distance = locality_distance(from, nic_locality);

    if (shared > 1)
        return (remoteness)(MAX_PCI_DEPTH - shared);
    /* Within a NUMA node, which cache a NIC hangs from makes no difference. */
    return MAX_PCI_DEPTH + (shared == 1 ? DISTANCE_HOST_BRIDGE : LARGER(distance, DISTANCE_NUMA));
}

static void measure_all(struct dealer *dealer, struct locality *nic_localities)
{
    const struct place_request *request = dealer->request;
    const struct topology *topology = request->topology;

    for (size_t i = 0; i < dealer->nic_count; i++)
        nic_localities[i] = locality_of(topology, &topology->nics[dealer->nics[i]].cpus);
    for (size_t task = 0; task < request->tasks; task++) {
        struct task_binding *binding = &dealer->bindings[task];
        const struct device *gpu = binding->gpu_count ? &topology->gpus[request->gpus->gpus[binding->gpus[0]]] : NULL;
        const struct locality from = locality_of(topology, gpu ? &gpu->cpus : &binding->cpus);
        remoteness least = UINT8_MAX;

        for (size_t i = 0; i < dealer->nic_count; i++) {
            dealer->table[task][i] = measure(gpu, &from, &topology->nics[dealer->nics[i]], &nic_localities[i]);
            least = SMALLER(least, dealer->table[task][i]);
        }
        dealer->table[task][MAX_NICS] = least;
        binding->nic_distance = least < MAX_PCI_DEPTH ? DISTANCE_SWITCH : least - MAX_PCI_DEPTH;
    }
}

static bool is_nearest(const struct dealer *dealer, size_t task, size_t candidate)
{
    return dealer->table[task][candidate] == dealer->table[task][MAX_NICS];
}

static void give(struct dealer *dealer, size_t task, size_t candidate)
{
    struct task_binding *binding = &dealer->bindings[task];

    binding->nics[binding->nic_count++] = dealer->nics[candidate];
    dealer->load[candidate]++;
}

/* Tasks with a near NIC choose first, so that those that are far from all of them even out the load. */
static void deal_first_nics(struct dealer *dealer)
{
    for (int turn = 0; turn <= MAX_PCI_DEPTH + DISTANCE_REMOTE; turn++) {
        for (size_t task = 0; task < dealer->request->tasks; task++) {
            size_t idlest = NONE;

            for (size_t i = 0; dealer->table[task][MAX_NICS] == turn && i < dealer->nic_count; i++)
                if (is_nearest(dealer, task, i) && (idlest == NONE || dealer->load[i] < dealer->load[idlest]))
                    idlest = i;
            if (idlest != NONE)
                give(dealer, task, idlest);
        }
    }
}

/* A node's only task keeps them all. */
static void deal_spare_nics(struct dealer *dealer)
{
    const size_t tasks = dealer->request->tasks;

    for (size_t i = 0; i < dealer->nic_count; i++) {
        size_t poorest = NONE;

        for (size_t task = 0; dealer->load[i] == 0 && task < tasks; task++)
            if ((tasks == 1 || is_nearest(dealer, task, i)) &&
                (poorest == NONE || dealer->bindings[task].nic_count < dealer->bindings[poorest].nic_count))
                poorest = task;
        if (poorest != NONE)
            give(dealer, poorest, i);
    }
}

bool deal_nics(const struct place_request *request, struct task_binding *bindings)
{
    struct dealer dealer = {.request = request, .bindings = bindings};

    find_candidates(&dealer);
    if (dealer.nic_count == 0)
        return true;

    struct locality *localities = calloc(dealer.nic_count, sizeof *localities);
    dealer.table = calloc(request->tasks, sizeof *dealer.table);
    const bool allocated = localities && dealer.table;
    if (allocated) {
        measure_all(&dealer, localities);
        deal_first_nics(&dealer);
        deal_spare_nics(&dealer);
    }
    free(localities);
    free(dealer.table);
    return allocated;
}
