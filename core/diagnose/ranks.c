/* Decides what each rank is doing. */
#include "core/diagnose/evidence.h"

#include <stdlib.h>
#include <string.h>

static bool uses_cpu(const struct rank_sample *sample)
{
    enum { BUSY_PERCENT = 10 };

    return sample->state == 'R' || sample->cpu_percent >= BUSY_PERCENT;
}

/* MPI and NCCL poll their sockets or yield the CPU, which takes system time. Gloo sleeps on a futex. */
bool seems_to_wait(const struct rank_sample *sample)
{
    enum { LEAST_SYSTEM_SHARE = 8 };

    if (sample->library == COMM_MPI || (sample->library == COMM_OTHER && sample->uses_gpu))
        return uses_cpu(sample) && sample->system_percent > 0 &&
               100ULL * sample->system_percent >= (uint64_t)LEAST_SYSTEM_SHARE * sample->cpu_percent;
    return sample->library == COMM_OTHER && sample->state == 'S' && strstr(sample->wchan, "futex");
}

static bool is_in_one_wait(const struct stack_sample *stack, const struct evidence *evidence)
{
    /* Between nodes, the silent network covers the rest of the time. Within one, nothing else can be seen. */
    const uint32_t needed_ms = evidence->step->stall_ms / (evidence->is_on_one_node ? 1 : 3);

    return stack->waiting > 0 && stack->unchanged_ms > 0 && stack->unchanged_ms >= needed_ms;
}

static enum activity find_activity(const struct rank_sample *sample, const struct evidence *evidence)
{
    const struct step_sample *step = evidence->step;
    const struct stack_sample *stack = &sample->stack;

    if (sample->state == 'T')
        return STOPPED;
    if (is_in_one_wait(stack, evidence))
        return stack->wait == WAIT_GPU ? WAITING_FOR_GPU : stack->wait == WAIT_SHUTDOWN ? SHUTTING_DOWN : WAITING;
    if (stack->waiting > 0 || sample->quiet_ms < step->stall_ms)
        return COMMUNICATING;
    if (sample->idle_ms < step->stall_ms)
        return WORKING;
    if (stack->traces == 0 && seems_to_wait(sample))
        return sample->uses_gpu ? WAITING_FOR_GPU : WAITING;
    return sample->state == 'D' ? BLOCKED : uses_cpu(sample) ? COMPUTING : SLEEPING;
}

bool is_waiting(const struct rank *rank)
{
    return rank->activity >= WAITING;
}

size_t count_waiting(const struct evidence *evidence)
{
    return evidence->counts[WAITING] + evidence->counts[WAITING_FOR_GPU] + evidence->counts[SHUTTING_DOWN];
}

static int compare_ranks(const void *left, const void *right)
{
    const struct rank_sample *a = ((const struct rank *)left)->sample, *b = ((const struct rank *)right)->sample;

    return a->rank != b->rank ? (a->rank > b->rank) - (a->rank < b->rank) : (a->pid > b->pid) - (a->pid < b->pid);
}

struct evidence gather_evidence(struct arena *arena, const struct step_sample *step)
{
    struct evidence evidence = {arena, step};
    size_t nodes_in_use = 0;

    for (const struct node_sample *node = step->nodes; node < step->nodes + step->node_count; node++)
        nodes_in_use += node->rank_count > 0 || node->exit_count > 0 || node->is_silent;
    evidence.is_on_one_node = nodes_in_use <= 1;

    for (const struct node_sample *node = step->nodes; node < step->nodes + step->node_count; node++) {
        for (size_t i = 0; !node->is_silent && i < node->rank_count; i++) {
            const enum activity activity = find_activity(&node->ranks[i], &evidence);

            *ARENA_PUSH(arena, evidence.ranks, evidence.rank_count) = (struct rank){&node->ranks[i], node, activity};
            evidence.counts[activity]++;
        }
    }
    if (evidence.rank_count > 0)
        qsort(evidence.ranks, evidence.rank_count, sizeof *evidence.ranks, compare_ranks);
    return evidence;
}
