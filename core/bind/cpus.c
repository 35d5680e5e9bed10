/* Deals the step's CPUs out: whole cores while there are enough, then threads, and only then shared ones. */
#include "core/bind/place.h"

#include <stdlib.h>

/* A core, or one thread of it. */
struct unit {
    const struct cpu *first, *last; /* in the topology */
    uint64_t near_gpus;             /* units that agree in this and their NUMA node are interchangeable */
    size_t owner, load;
};

struct dealer {
    const struct place_request *request;
    const struct locality *homes;
    struct unit *units;
    size_t unit_count;
    size_t *held, *extra; /* by task */
};

static uint64_t gpus_near(const struct topology *topology, const struct cpu *cpu)
{
    uint64_t near = 0;

    for (size_t i = 0; i < topology->gpu_count; i++)
        near |= (uint64_t)bitset_has(&topology->gpus[i].cpus, cpu->number) << i;
    return near;
}

static void find_units(struct dealer *dealer, bool whole_cores)
{
    const struct topology *topology = dealer->request->topology;
    struct unit *units = dealer->units;
    size_t count = 0;

    for (const struct cpu *cpu = topology->cpus; cpu < topology->cpus + topology->cpu_count; cpu++) {
        if (!bitset_has(&dealer->request->cpus, cpu->number))
            continue;
        if (whole_cores && count > 0 && units[count - 1].first->core == cpu->core)
            units[count - 1].last = cpu;
        else
            units[count++] = (struct unit){cpu, cpu, gpus_near(topology, cpu), NONE, 0};
    }
    dealer->unit_count = count;
}

static enum distance distance(const struct dealer *dealer, size_t task, const struct unit *unit)
{
    return cpu_distance(&dealer->homes[task], unit->first);
}

static void give(const struct dealer *dealer, const struct unit *unit, struct task_binding *binding)
{
    for (const struct cpu *cpu = unit->first; cpu <= unit->last; cpu++)
        if (bitset_has(&dealer->request->cpus, cpu->number))
            bitset_add(&binding->cpus, cpu->number);
}

/* What no task goes without, even if it has to come from afar: the CPUs it asked for, and half an even share. */
static size_t least_share(const struct dealer *dealer)
{
    const size_t threads = bitset_count(&dealer->request->cpus), even = dealer->unit_count / dealer->request->tasks;
    const size_t asked = (dealer->request->cpus_per_task * dealer->unit_count + threads - 1) / threads;

    return SMALLER(LARGER(LARGER(asked, even / 2), 1), even);
}

/* In turns, so that tasks that want the same units end with equal numbers of them. */
static void deal_least_shares(struct dealer *dealer, enum distance reach, size_t share)
{
    size_t *next = dealer->extra;

    for (size_t task = 0; task < dealer->request->tasks; task++)
        next[task] = 0;
    for (size_t turn = 1; turn <= share; turn++) {
        for (size_t task = 0; task < dealer->request->tasks; task++) {
            for (; dealer->held[task] < turn && next[task] < dealer->unit_count; next[task]++) {
                struct unit *unit = &dealer->units[next[task]];

                if (unit->owner == NONE && distance(dealer, task, unit) <= reach) {
                    unit->owner = task;
                    dealer->held[task]++;
                }
            }
        }
    }
}

static bool are_alike(const struct unit *a, const struct unit *b, enum distance reach)
{
    return a->first->package == b->first->package && (reach >= DISTANCE_SOCKET || a->first->numa == b->first->numa) &&
           (reach >= DISTANCE_NUMA || a->near_gpus == b->near_gpus);
}

static size_t poorest_within(const struct dealer *dealer, const struct unit *unit, enum distance reach)
{
    size_t poorest = NONE;

    for (size_t task = 0; task < dealer->request->tasks; task++)
        if ((poorest == NONE || dealer->held[task] < dealer->held[poorest]) && distance(dealer, task, unit) <= reach)
            poorest = task;
    return poorest;
}

/* Hands out `extra` over the free units that are like the first, so that each task's are in one piece. */
static void lay_out(struct dealer *dealer, struct unit *first, enum distance reach)
{
    size_t task = 0;

    for (struct unit *unit = first; unit < dealer->units + dealer->unit_count; unit++) {
        if (unit->owner != NONE || !are_alike(first, unit, reach))
            continue;
        while (task < dealer->request->tasks && dealer->extra[task] == 0)
            task++;
        if (task == dealer->request->tasks)
            return;
        unit->owner = task;
        dealer->extra[task]--;
    }
}

static void deal_spare_units(struct dealer *dealer, enum distance reach)
{
    const struct unit *end = dealer->units + dealer->unit_count;

    for (size_t task = 0; task < dealer->request->tasks; task++)
        dealer->extra[task] = 0;
    for (struct unit *first = dealer->units; first < end; first++) {
        if (first->owner != NONE || poorest_within(dealer, first, reach) == NONE)
            continue;
        for (const struct unit *unit = first; unit < end; unit++) {
            if (unit->owner == NONE && are_alike(first, unit, reach)) {
                const size_t task = poorest_within(dealer, first, reach);

                dealer->held[task]++;
                dealer->extra[task]++;
            }
        }
        lay_out(dealer, first, reach);
    }
}

/* Sorts the owners of interchangeable units, which makes each task's share contiguous and keeps caches whole. */
static void gather_shares(struct dealer *dealer)
{
    for (struct unit *unit = dealer->units + 1; unit < dealer->units + dealer->unit_count; unit++) {
        for (struct unit *at = unit;
             at > dealer->units && are_alike(at - 1, at, DISTANCE_LOCAL) && at[-1].owner > at->owner; at--) {
            const size_t owner = at->owner;

            at->owner = at[-1].owner;
            at[-1].owner = owner;
        }
    }
}

/* A socket without any of the step's GPUs stays idle: a thread that ran there would reach its GPU across sockets. */
static void deal_apart(struct dealer *dealer, struct task_binding *bindings)
{
    const size_t share = least_share(dealer);

    for (enum distance reach = DISTANCE_LOCAL; reach <= DISTANCE_REMOTE; reach++)
        deal_least_shares(dealer, reach, share);
    for (enum distance reach = DISTANCE_LOCAL; reach <= DISTANCE_SOCKET; reach++)
        deal_spare_units(dealer, reach);
    gather_shares(dealer);
    for (const struct unit *unit = dealer->units; unit < dealer->units + dealer->unit_count; unit++)
        if (unit->owner != NONE)
            give(dealer, unit, &bindings[unit->owner]);
}

static void share_within(struct dealer *dealer, struct task_binding *bindings, enum distance reach, size_t most_load)
{
    for (size_t task = 0; task < dealer->request->tasks; task++) {
        struct unit *idlest = NULL;

        for (struct unit *unit = dealer->units; !dealer->held[task] && unit < dealer->units + dealer->unit_count;
             unit++)
            if (unit->load < (idlest ? idlest->load : most_load) && distance(dealer, task, unit) <= reach)
                idlest = unit;
        if (idlest) {
            idlest->load++;
            dealer->held[task] = 1;
            give(dealer, idlest, &bindings[task]);
        }
    }
}

static void deal_shared(struct dealer *dealer, struct task_binding *bindings)
{
    const size_t even_load = dealer->request->tasks / dealer->unit_count;

    for (size_t load = even_load; load <= even_load + 1; load++)
        for (enum distance reach = DISTANCE_LOCAL; reach <= DISTANCE_REMOTE; reach++)
            share_within(dealer, bindings, reach, load);
}

bool deal_cpus(const struct place_request *request, const struct locality *homes, struct task_binding *bindings)
{
    struct dealer dealer = {.request = request, .homes = homes};

    dealer.units = calloc(request->topology->cpu_count, sizeof *dealer.units);
    dealer.held = calloc(2 * request->tasks, sizeof *dealer.held);
    if (dealer.units && dealer.held) {
        dealer.extra = dealer.held + request->tasks;
        find_units(&dealer, true);
        if (dealer.unit_count < request->tasks)
            find_units(&dealer, false);
    }
    if (dealer.unit_count >= request->tasks)
        deal_apart(&dealer, bindings);
    else if (dealer.unit_count > 0)
        deal_shared(&dealer, bindings);
    free(dealer.units);
    free(dealer.held);
    return dealer.unit_count > 0;
}
