#include "core/bind/place.h"

#include <stdlib.h>
#include <string.h>

/* Finds the CPUs in `among` that are nearest to a task's GPUs. For a task without GPUs, `nearest` stays as it is. */
static enum distance nearest_cpus(const struct place_request *request, const struct task_binding *binding,
                                  const struct bitset *among, struct bitset *nearest)
{
    const struct topology *topology = request->topology;
    enum distance best = DISTANCE_REMOTE;
    struct bitset local = {0};

    if (binding->gpu_count == 0)
        return DISTANCE_LOCAL;
    for (size_t i = 0; i < (request->gpus_in_blocks || request->tasks == 1 ? binding->gpu_count : 1); i++)
        bitset_or(&local, &topology->gpus[request->gpus->gpus[binding->gpus[i]]].cpus);
    const struct locality gpus = locality_of(topology, &local);
    *nearest = (struct bitset){0};
    for (const struct cpu *cpu = topology->cpus; cpu < topology->cpus + topology->cpu_count; cpu++) {
        const enum distance distance = cpu_distance(&gpus, cpu);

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
static size_t find_domains(const struct place_request *request, struct domain *domains)
{
    const struct topology *topology = request->topology;
    size_t count = 0;

    for (const struct cpu *cpu = topology->cpus; cpu < topology->cpus + topology->cpu_count; cpu++) {
        size_t at = 0;

        if (!bitset_has(&request->cpus, cpu->number))
            continue;
        while (at < count && at < MAX_NUMA_NODES - 1 && domains[at].numa != cpu->numa)
            at++;
        count = LARGER(count, at + 1);
        domains[at].numa = cpu->numa;
        domains[at].size++;
        bitset_add(&domains[at].cpus, cpu->number);
    }
    return count;
}

/* Each task goes where it gets the most CPUs. Neighbouring ranks stay together, since they communicate the most. */
static void prefer_numa_nodes(const struct place_request *request, struct locality *preferred)
{
    struct domain domains[MAX_NUMA_NODES] = {0};
    const size_t count = find_domains(request, domains);

    for (size_t task = 0; task < request->tasks; task++) {
        struct domain *best = domains;

        for (struct domain *domain = domains; domain < domains + count; domain++)
            if (domain->size * (best->tasks + 1) > best->size * (domain->tasks + 1))
                best = domain;
        best->tasks++;
    }
    for (size_t i = 0, task = 0; i < count; i++) {
        if (request->tasks < count) /* each task gets whole NUMA nodes */
            bitset_or(&preferred[i * request->tasks / count].cpus, &domains[i].cpus);
        for (; request->tasks >= count && domains[i].tasks > 0; domains[i].tasks--)
            preferred[task++].cpus = domains[i].cpus;
    }
}

/* Keeps only the CPUs of the NUMA node where the task has the most, among those that it prefers. */
static bool confine_to_numa_node(const struct place_request *request, const struct locality *preferred,
                                 struct task_binding *binding)
{
    struct place_request own = *request;
    struct domain domains[MAX_NUMA_NODES] = {0};
    const struct domain *best = NULL;
    size_t best_score = 0;

    own.cpus = binding->cpus;
    for (size_t i = find_domains(&own, domains); i-- > 0;) {
        const size_t score = domains[i].size + MAX_CPUS * bitset_has(&preferred->numas, domains[i].numa);

        if (domains[i].size >= request->cpus_per_task && score >= best_score) {
            best = &domains[i];
            best_score = score;
        }
    }
    if (best)
        binding->cpus = best->cpus;
    return best != NULL;
}

/* Where the NUMA nodes near the GPUs are too small for that, the tasks are spread as if they had no GPUs. */
static bool confine_tasks(const struct place_request *request, struct locality *preferred,
                          struct task_binding *bindings)
{
    bool fit = true;

    for (size_t task = 0; task < request->tasks; task++)
        fit &= confine_to_numa_node(request, &preferred[task], &bindings[task]);
    if (fit)
        return true;
    memset(preferred, 0, request->tasks * sizeof *preferred);
    prefer_numa_nodes(request, preferred);
    for (size_t task = 0; task < request->tasks; task++) {
        preferred[task] = locality_of(request->topology, &preferred[task].cpus);
        bindings[task].cpus = (struct bitset){0};
    }
    if (!assign_cpus(request, preferred, bindings))
        return false;
    for (size_t task = 0; task < request->tasks; task++)
        confine_to_numa_node(request, &preferred[task], &bindings[task]);
    return true;
}

static bool fill_bindings(const struct place_request *request, struct locality *preferred,
                          struct task_binding *bindings)
{
    const struct topology *topology = request->topology;
    const size_t gpus = request->gpus->count, tasks = request->tasks;

    for (size_t i = 0; gpus > 0 && i < LARGER(gpus, tasks); i++) {
        struct task_binding *binding =
            &bindings[request->gpus_in_blocks && gpus > tasks ? i * tasks / gpus : i % tasks];

        binding->gpus[binding->gpu_count++] = (uint8_t)(i % gpus);
    }
    if (gpus == 0)
        prefer_numa_nodes(request, preferred);
    for (size_t task = 0; task < request->tasks; task++) {
        nearest_cpus(request, &bindings[task], &request->cpus, &preferred[task].cpus);
        preferred[task] = locality_of(topology, &preferred[task].cpus);
    }
    /* A node's only task may start worker processes of its own. */
    if (request->tasks == 1)
        bindings[0].cpus = request->cpus;
    else if (!assign_cpus(request, preferred, bindings) ||
             (request->one_numa_node && !confine_tasks(request, preferred, bindings)))
        return false;
    for (struct task_binding *binding = bindings; binding < bindings + request->tasks; binding++) {
        struct bitset nearest = binding->cpus;

        binding->distance = nearest_cpus(request, binding, &binding->cpus, &nearest);
        binding->numas = locality_of(topology, request->tasks == 1 ? &binding->cpus : &nearest).numas;
    }
    return assign_nics(request, bindings);
}

struct task_binding *place(const struct place_request *request)
{
    const struct bitset known = topology_cpus(request->topology);
    struct place_request inside = *request;

    bitset_and(&inside.cpus, &known);
    if (request->tasks == 0 || request->tasks > MAX_TASKS_PER_NODE || bitset_count(&inside.cpus) == 0)
        return NULL;

    struct task_binding *bindings = calloc(request->tasks, sizeof *bindings);
    struct locality *preferred = calloc(request->tasks, sizeof *preferred);
    if (!bindings || !preferred || !fill_bindings(&inside, preferred, bindings)) {
        free(bindings);
        bindings = NULL;
    }
    free(preferred);
    return bindings;
}
