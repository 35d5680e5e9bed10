#include "core/apply/seat.h"

#include "core/base/message.h"
#include "core/base/string.h"
#include "core/place/place.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool contains(const struct bitset *set, const struct bitset *part)
{
    struct bitset both = *part;

    bitset_keep(&both, set);
    return bitset_count(&both) == bitset_count(part);
}

/* task/affinity lists every local task's mask. */
static bool listed_cpus(const struct environment *environment, struct bitset *cpus)
{
    const char *list = environment_get(environment, "SLURM_CPU_BIND_LIST");
    char entry[BITSET_SIZE / 4 + sizeof "0x"];
    struct bitset mask;

    *cpus = (struct bitset){0};
    while (list_next(&list, ",", entry, sizeof entry)) {
        if (!starts_with(entry, "0x") || !bitset_parse_mask(entry, &mask))
            return false;
        bitset_join(cpus, &mask);
    }
    return true;
}

/* The kernel cuts a request for every CPU down to the cgroup's. */
static struct bitset cgroup_cpus(const struct bitset *own)
{
    struct bitset widest;

    memset(&widest, 0xff, sizeof widest);
    if (!set_own_cpus(&widest) || !get_own_cpus(&widest))
        widest = *own;
    set_own_cpus(own);
    return widest;
}

bool find_step_cpus(const struct environment *environment, struct bitset *cpus)
{
    struct bitset own = {0}, parent = {0};

    if (!get_own_cpus(&own))
        return false;
    const struct bitset allowed = cgroup_cpus(&own);
    if (listed_cpus(environment, cpus) && contains(cpus, &own)) {
        bitset_keep(cpus, &allowed);
        return true;
    }
    /* A mask that is neither the cgroup's nor inherited was made for this task, by someone who knows better. */
    *cpus = own;
    sched_getaffinity(getppid(), sizeof parent, (cpu_set_t *)&parent);
    return contains(&own, &allowed) || (bitset_count(&parent) > 0 && contains(&own, &parent));
}

struct sitting {
    const struct node_plan *plan;
    struct ledger *ledger;
    struct visible_gpus own; /* as this task sees them */
    struct place_request request;
    size_t slot;
    bool binds;
};

/* Where Slurm shows each task its own GPUs, those say which seat is the task's. */
static size_t slot_of_own_gpus(const struct visible_gpus *step, const struct visible_gpus *own, size_t tasks)
{
    for (size_t slot = 0; own->count * tasks == step->count && slot < tasks; slot++)
        if (memcmp(&step->gpus[slot * own->count], own->gpus, own->count) == 0)
            return slot;
    return NONE;
}

static void frame_request(struct sitting *sitting, const struct task *task)
{
    const struct node_plan *plan = sitting->plan;
    const struct environment *environment = sitting->ledger->environment;
    struct place_request *request = &sitting->request;

    find_visible_gpus(&plan->topology, openable_gpus(&plan->topology), environment, &sitting->own);
    *request = (struct place_request){
        .topology = &plan->topology,
        .gpus = &sitting->own,
        .tasks = task->local_size,
        .cpus_per_task = environment_number(environment, "SLURM_CPUS_PER_TASK", MAX_CPUS, 0),
        .gpus_in_blocks = plan->placing.own_gpus,
    };
    sitting->slot = task->local_rank;
    sitting->binds = find_step_cpus(environment, &request->cpus) && plan->placing.binds;
    if (sitting->own.count >= plan->step_gpus.count)
        return;
    sitting->slot = slot_of_own_gpus(&plan->step_gpus, &sitting->own, task->local_size);
    /* A cgroup makes every task's GPU number 0. Without device files to tell them apart, Slurm's order has to do. */
    if (sitting->slot != NONE && plan->devices_constrained && !*plan->topology.gpus[0].file)
        sitting->slot = task->local_rank;
    request->gpus = &plan->step_gpus;
    request->gpus_in_blocks = true;
    if (sitting->slot == NONE) {
        /* The other tasks' GPUs are unknown, so this one stays where it is, alone with its own. */
        *request = (struct place_request){.topology = &plan->topology, .gpus = &sitting->own, .tasks = 1};
        get_own_cpus(&request->cpus);
        sitting->slot = 0;
        sitting->binds = false;
    }
}

static void list_indexes(size_t count, char *list, size_t size)
{
    for (size_t i = 0; i < count; i++)
        string_append(list, size, "%s%zu", i ? "," : "", i);
}

static void show_own_gpus(const struct sitting *sitting, const struct seat *seat)
{
    /* On AMD nodes these count within what the first one leaves. */
    static const char *const followers[] = {"CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"};
    char ids[MAX_GPUS * MAX_GPU_ID] = "", indexes[MAX_GPUS * 4] = "";

    for (size_t i = 0; i < seat->gpu_count; i++)
        string_append(ids, sizeof ids, "%s%s", i ? "," : "", sitting->own.ids[seat->gpus[i]]);
    list_indexes(seat->gpu_count, indexes, sizeof indexes);
    ledger_set(sitting->ledger, sitting->own.variable, ids);
    for (size_t i = 0; !streq(sitting->own.variable, followers[0]) && i < COUNT_OF(followers); i++)
        if (environment_get(sitting->ledger->environment, followers[i]))
            ledger_set(sitting->ledger, followers[i],
                       streq(sitting->own.variable, "HIP_VISIBLE_DEVICES") ? ids : indexes);
}

static size_t set_gpu_variables(const struct sitting *sitting, const struct seat *seat, size_t local_tasks)
{
    const bool hidden = sitting->own.count < sitting->plan->step_gpus.count;
    const bool own = sitting->plan->placing.own_gpus && !hidden && local_tasks > 1;
    char indexes[MAX_GPUS * 4] = "";

    /* CUDA's own order is by speed, and Slurm's and comm-tune's by PCI address. */
    ledger_offer(sitting->ledger, "CUDA_DEVICE_ORDER", "PCI_BUS_ID");
    if (own)
        show_own_gpus(sitting, seat);
    ledger_offer(sitting->ledger, "COMM_TUNE_GPU", "%u", own || hidden ? 0 : seat->gpus[0]);
    if (!sitting->plan->placing.own_gpus && !hidden)
        return seat->gpus[0];
    list_indexes(seat->gpu_count, indexes, sizeof indexes);
    ledger_offer(sitting->ledger, "JAX_LOCAL_DEVICE_IDS", "%s", indexes);
    return 0;
}

static bool is_anothers_nic(const struct topology *topology, const struct seat *seat, const char *entry)
{
    const size_t length = strcspn(entry, ":");

    for (size_t i = 0; i < topology->nic_count; i++) {
        const struct device *nic = &topology->nics[i];

        if (strlen(nic->name) == length && strncmp(nic->name, entry, length) == 0)
            return nic->kind == topology->nics[seat->nics[0]].kind && !memchr(seat->nics, (int)i, seat->nic_count);
    }
    return false;
}

/* Only a list that comm-tune made is cut down. */
static void keep_own_nics(const struct sitting *sitting, const struct seat *seat)
{
    static const char *const name = "UCX_NET_DEVICES";
    const char *list = environment_get(sitting->ledger->environment, name);
    char kept[4096] = "", entry[128];

    if (!ledger_has(sitting->ledger, name) || !list || *list == '^')
        return;
    while (list_next(&list, ",", entry, sizeof entry))
        if (!is_anothers_nic(&sitting->plan->topology, seat, entry))
            string_append(kept, sizeof kept, "%s%s", *kept ? "," : "", entry);
    if (*kept)
        ledger_set(sitting->ledger, name, kept);
}

static void set_nic_variables(const struct sitting *sitting, const struct seat *seat)
{
    char names[MAX_NICS * MAX_GPU_ID] = "";

    for (size_t i = 0; i < seat->nic_count; i++) {
        const char *name = sitting->plan->topology.nics[seat->nics[i]].name;

        if (*name)
            string_append(names, sizeof names, "%s%s", *names ? "," : "", name);
    }
    if (*names)
        ledger_offer(sitting->ledger, "COMM_TUNE_NIC", "%s", names);
    if (*names && sitting->plan->placing.own_nics)
        keep_own_nics(sitting, seat);
}

static void print_seat(const struct sitting *sitting, const struct seat *seat, const struct task *task)
{
    const struct topology *topology = &sitting->plan->topology;
    char devices[512] = "";

    if (seat->gpu_count > 0)
        string_append(devices, sizeof devices, ", GPU %s (%s)",
                      topology->gpus[sitting->request.gpus->gpus[seat->gpus[0]]].pci, distance_name(seat->distance));
    if (seat->nic_count > 0)
        string_append(devices, sizeof devices, ", NIC %s (%s)", topology->nics[seat->nics[0]].name,
                      distance_name(seat->nic_distance));
    say("plan", "task %u %s CPUs %.300s%s", task->rank, sitting->binds ? "gets" : "keeps",
        bitset_format(&seat->cpus).text, devices);
}

static bool has_sound_table(const struct node_plan *plan)
{
    for (size_t i = 0; i < SMALLER(plan->step_gpus.count, MAX_GPUS); i++)
        if (plan->step_gpus.gpus[i] >= plan->topology.gpu_count)
            return false;
    return plan->step_gpus.count <= MAX_GPUS && topology_is_sound(&plan->topology);
}

size_t take_seat(const struct node_plan *plan, const struct task *task, struct ledger *ledger)
{
    struct sitting sitting = {.plan = plan, .ledger = ledger};
    size_t device_index = NONE;

    if (!plan->placing.places || !has_sound_table(plan) || task->local_rank >= task->local_size)
        return NONE;
    frame_request(&sitting, task);

    struct seat *seats = place(&sitting.request);
    if (!seats)
        return NONE;
    struct seat *seat = &seats[sitting.slot];
    sitting.binds = sitting.binds && set_own_cpus(&seat->cpus);
    if (!sitting.binds && get_own_cpus(&seat->cpus))
        seat->numas = locality_of(&plan->topology, &seat->cpus).numas;
    /* The first node stands for all. */
    if (plan->placing.verbose && task->rank == task->local_rank)
        print_seat(&sitting, seat, task);
    ledger_offer(ledger, "COMM_TUNE_NUMA", "%s", bitset_format(&seat->numas).text);
    if (seat->gpu_count > 0)
        device_index = set_gpu_variables(&sitting, seat, task->local_size);
    set_nic_variables(&sitting, seat);
    free(seats);
    return device_index;
}
