#include "core/bind/place.h"

#include <stdlib.h>

static void deal_gpus(const struct place_request *request, struct task_binding *bindings)
{
    const size_t gpus = request->gpus->count, tasks = request->tasks;

    for (size_t i = 0; gpus > 0 && i < LARGER(gpus, tasks); i++) {
        struct task_binding *binding =
            &bindings[request->gpus_in_blocks && gpus > tasks ? i * tasks / gpus : i % tasks];

        binding->gpus[binding->gpu_count++] = (uint8_t)(i % gpus);
    }
}

/* The CPUs of the GPUs that a task sits beside. */
static struct locality gpu_locality(const struct place_request *request, const struct task_binding *binding)
{
    const size_t count = request->gpus_in_blocks || request->tasks == 1 ? binding->gpu_count : 1;
    struct bitset cpus = {0};

    for (size_t i = 0; i < count; i++)
        bitset_join(&cpus, &request->topology->gpus[request->gpus->gpus[binding->gpus[i]]].cpus);
    return locality_of(request->topology, &cpus);
}

static enum distance nearest_cpus(const struct topology *topology, const struct locality *to,
                                  const struct bitset *among, struct bitset *nearest)
{
    enum distance best = DISTANCE_REMOTE;

    *nearest = (struct bitset){0};
    for (const struct cpu *cpu = topology->cpus; cpu < topology->cpus + topology->cpu_count; cpu++) {
        const enum distance distance = cpu_distance(to, cpu);

        if (!bitset_has(among, cpu->number) || distance > best)
            continue;
        if (distance < best)
            *nearest = (struct bitset){0};
        best = distance;
        bitset_add(nearest, cpu->number);
    }
    return best;
}

struct domain {
    struct bitset cpus;
    uint16_t numa;
    size_t size, tasks;
};

/* The NUMA nodes that have some of the step's CPUs. */
static size_t find_domains(const struct place_request *request, struct domain *domains, size_t most)
{
    const struct topology *topology = request->topology;
    size_t count = 0;

    for (const struct cpu *cpu = topology->cpus; cpu < topology->cpus + topology->cpu_count; cpu++) {
        size_t at = 0;

        if (!bitset_has(&request->cpus, cpu->number))
            continue;
        while (at < count && at < most - 1 && domains[at].numa != cpu->numa)
            at++;
        count = LARGER(count, at + 1);
        domains[at].numa = cpu->numa;
        domains[at].size++;
        bitset_add(&domains[at].cpus, cpu->number);
    }
    return count;
}

/* Each task goes where it gets the most CPUs. Neighbouring ranks stay together, since they talk the most. */
static void crowd_domains(const struct place_request *request, struct domain *domains, size_t count,
                          struct locality *homes)
{
    for (size_t task = 0; task < request->tasks; task++) {
        struct domain *roomiest = domains;

        for (struct domain *domain = domains; domain < domains + count; domain++)
            if (domain->size * (roomiest->tasks + 1) > roomiest->size * (domain->tasks + 1))
                roomiest = domain;
        roomiest->tasks++;
    }
    for (const struct domain *domain = domains; domain < domains + count; domain++) {
        const struct locality home = locality_of(request->topology, &domain->cpus);

        for (size_t i = 0; i < domain->tasks; i++)
            *homes++ = home;
    }
}

static bool homes_by_numa(const struct place_request *request, struct locality *homes)
{
    enum { MOST_DOMAINS = 128 };
    struct domain *domains = calloc(MOST_DOMAINS, sizeof *domains);

    if (!domains)
        return false;
    const size_t count = find_domains(request, domains, MOST_DOMAINS);
    if (request->tasks >= count) {
        crowd_domains(request, domains, count, homes);
    } else {
        for (size_t i = 0; i < count; i++)
            bitset_join(&homes[i * request->tasks / count].cpus, &domains[i].cpus);
        for (size_t task = 0; task < request->tasks; task++)
            homes[task] = locality_of(request->topology, &homes[task].cpus);
    }
    free(domains);
    return true;
}

static void homes_by_gpu(const struct place_request *request, const struct task_binding *bindings,
                         struct locality *homes)
{
    for (size_t task = 0; task < request->tasks; task++) {
        const struct locality gpu = gpu_locality(request, &bindings[task]);
        struct bitset nearest;

        nearest_cpus(request->topology, &gpu, &request->cpus, &nearest);
        homes[task] = locality_of(request->topology, &nearest);
    }
}

static void describe_binding(const struct place_request *request, struct task_binding *binding)
{
    struct bitset nearest = binding->cpus;

    binding->distance = DISTANCE_LOCAL;
    if (binding->gpu_count > 0) {
        const struct locality gpu = gpu_locality(request, binding);

        binding->distance = nearest_cpus(request->topology, &gpu, &binding->cpus, &nearest);
    }
    binding->numas = locality_of(request->topology, request->tasks == 1 ? &binding->cpus : &nearest).numas;
}

static bool fill_bindings(const struct place_request *request, struct locality *homes, struct task_binding *bindings)
{
    deal_gpus(request, bindings);
    if (request->gpus->count > 0)
        homes_by_gpu(request, bindings, homes);
    else if (!homes_by_numa(request, homes))
        return false;
    /* A node's only task may start workers of its own. */
    if (request->tasks == 1)
        bindings[0].cpus = request->cpus;
    else if (!deal_cpus(request, homes, bindings))
        return false;
    for (size_t task = 0; task < request->tasks; task++)
        describe_binding(request, &bindings[task]);
    return deal_nics(request, bindings);
}

struct task_binding *place(const struct place_request *request)
{
    const struct bitset known = topology_cpus(request->topology);
    struct place_request inside = *request;

    bitset_keep(&inside.cpus, &known);
    if (request->tasks == 0 || request->tasks > MAX_TASKS_A_NODE || bitset_count(&inside.cpus) == 0)
        return NULL;

    struct task_binding *bindings = calloc(request->tasks, sizeof *bindings);
    struct locality *homes = calloc(request->tasks, sizeof *homes);
    if (!bindings || !homes || !fill_bindings(&inside, homes, bindings)) {
        free(bindings);
        bindings = NULL;
    }
    free(homes);
    return bindings;
}
