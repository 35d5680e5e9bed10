/* Divides the step's CPUs among its tasks: whole cores while there are enough, then threads, then shared threads. */
#include "core/bind/place.h"

#include <stdlib.h>
#include <string.h>

/* A core, or one thread of it. */
struct unit {
    const struct cpu *first, *last; /* in the topology */
    uint64_t near_gpus;             /* units that agree in this and their NUMA node are interchangeable */
    size_t owner, load;
};

struct allocator {
    const struct place_request *request;
    const struct locality *preferred;
    size_t held[MAX_TASKS_PER_NODE], scratch[MAX_TASKS_PER_NODE]; /* by task */
    struct unit *end, units[];
};

static size_t find_units(struct allocator *state, bool whole_cores)
{
    const struct topology *topology = state->request->topology;

    state->end = state->units;
    for (const struct cpu *cpu = topology->cpus; cpu < topology->cpus + topology->cpu_count; cpu++) {
        uint64_t near_gpus = 0;

        if (!bitset_has(&state->request->cpus, cpu->number))
            continue;
        for (size_t i = 0; i < topology->gpu_count; i++)
            near_gpus |= (uint64_t)bitset_has(&topology->gpus[i].cpus, cpu->number) << i;
        if (whole_cores && state->end > state->units && state->end[-1].first->core == cpu->core)
            state->end[-1].last = cpu;
        else
            *state->end++ = (struct unit){cpu, cpu, near_gpus, NONE, 0};
    }
    return (size_t)(state->end - state->units);
}

static bool is_within(const struct allocator *state, size_t task, const struct unit *unit, enum distance limit)
{
    return cpu_distance(&state->preferred[task], unit->first) <= limit;
}

static void add_unit(const struct allocator *state, const struct unit *unit, struct task_binding *binding)
{
    for (const struct cpu *cpu = unit->first; cpu <= unit->last; cpu++)
        if (bitset_has(&state->request->cpus, cpu->number))
            bitset_add(&binding->cpus, cpu->number);
}

/* Round robin, so that tasks that prefer the same units get equal numbers of them. */
static void assign_minimum(struct allocator *state, enum distance limit, size_t minimum)
{
    size_t *next = memset(state->scratch, 0, state->request->tasks * sizeof *next);

    for (size_t round = 1; round <= minimum; round++) {
        for (size_t task = 0; task < state->request->tasks; task++) {
            while (state->held[task] < round && state->units + next[task] < state->end) {
                struct unit *unit = &state->units[next[task]++];

                if (unit->owner == NONE && is_within(state, task, unit, limit)) {
                    unit->owner = task;
                    state->held[task]++;
                }
            }
        }
    }
}

static bool are_equivalent(const struct unit *a, const struct unit *b, enum distance limit)
{
    return a->first->package == b->first->package && (limit >= DISTANCE_SOCKET || a->first->numa == b->first->numa) &&
           (limit >= DISTANCE_NUMA || a->near_gpus == b->near_gpus);
}

/* Divides the free units that are equivalent to `first`: it counts each task's part, then assigns it in one piece. */
static void assign_spare(struct allocator *state, struct unit *first, enum distance limit)
{
    size_t *extra = memset(state->scratch, 0, state->request->tasks * sizeof *extra);

    for (const struct unit *unit = first; unit < state->end; unit++) {
        size_t fewest = NONE;

        if (unit->owner != NONE || !are_equivalent(first, unit, limit))
            continue;
        for (size_t task = 0; task < state->request->tasks; task++)
            if ((fewest == NONE || state->held[task] < state->held[fewest]) && is_within(state, task, first, limit))
                fewest = task;
        if (fewest == NONE)
            return;
        state->held[fewest]++;
        extra[fewest]++;
    }
    struct unit *unit = first;
    for (size_t task = 0; task < state->request->tasks; task++) {
        for (; extra[task] > 0; unit++) {
            if (unit->owner == NONE && are_equivalent(first, unit, limit)) {
                unit->owner = task;
                extra[task]--;
            }
        }
    }
}

/* A socket without any of the step's GPUs stays idle: a thread that ran there would reach its GPU across sockets. */
static void assign_exclusive(struct allocator *state, size_t units, struct task_binding *bindings)
{
    const size_t threads = bitset_count(&state->request->cpus), even = units / state->request->tasks;
    const size_t requested = (state->request->cpus_per_task * units + threads - 1) / threads;

    /* Every task gets the CPUs that it requested and half an even share, even from another socket. */
    for (enum distance limit = DISTANCE_LOCAL; limit <= DISTANCE_REMOTE; limit++)
        assign_minimum(state, limit, SMALLER(LARGER(LARGER(requested, even / 2), 1), even));
    for (enum distance limit = DISTANCE_LOCAL; limit <= DISTANCE_SOCKET; limit++)
        for (struct unit *unit = state->units; unit < state->end; unit++)
            if (unit->owner == NONE)
                assign_spare(state, unit, limit);
    /* Sorting the owners of interchangeable units makes each task's share contiguous, and keeps caches whole. */
    for (struct unit *unit = state->units + 1; unit < state->end; unit++) {
        const size_t owner = unit->owner;
        struct unit *at = unit;

        for (; at > state->units && are_equivalent(at - 1, at, DISTANCE_LOCAL) && at[-1].owner > owner; at--)
            at->owner = at[-1].owner;
        at->owner = owner;
    }
    for (const struct unit *unit = state->units; unit < state->end; unit++)
        if (unit->owner != NONE)
            add_unit(state, unit, &bindings[unit->owner]);
}

static void assign_shared(struct allocator *state, struct task_binding *bindings, enum distance limit, size_t max_load)
{
    for (size_t task = 0; task < state->request->tasks; task++) {
        struct unit *best = NULL;

        for (struct unit *unit = state->units; !state->held[task] && unit < state->end; unit++)
            if (unit->load < (best ? best->load : max_load) && is_within(state, task, unit, limit))
                best = unit;
        if (best) {
            best->load++;
            state->held[task] = 1;
            add_unit(state, best, &bindings[task]);
        }
    }
}

bool assign_cpus(const struct place_request *request, const struct locality *preferred, struct task_binding *bindings)
{
    struct allocator *state = calloc(1, sizeof *state + request->topology->cpu_count * sizeof *state->units);

    if (!state)
        return false;
    state->request = request;
    state->preferred = preferred;
    const size_t cores = find_units(state, true), units = cores < request->tasks ? find_units(state, false) : cores;
    if (request->tasks > 0 && units >= request->tasks)
        assign_exclusive(state, units, bindings);
    for (size_t extra = 0; units > 0 && units < request->tasks && extra <= 1; extra++)
        for (enum distance limit = DISTANCE_LOCAL; limit <= DISTANCE_REMOTE; limit++)
            assign_shared(state, bindings, limit, request->tasks / units + extra);
    free(state);
    return true;
}
