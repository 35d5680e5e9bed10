#include "core/decide/checks/checks.h"

#include <inttypes.h>

/* A floor, for MPI's and NCCL's buffers between the tasks of a node. */
static uint64_t needed_mib(const struct node *node)
{
    enum { FOR_THE_NODE = 96, A_TASK = 8, A_GPU = 96 };

    return FOR_THE_NODE + (uint64_t)A_TASK * node->tasks + (uint64_t)A_GPU * node->layout.gpus;
}

static bool is_short(const struct step *step, const struct node *node)
{
    const bool communicates = step->node_count > 1 || node->tasks > 1 || node->layout.gpus > 1;

    return communicates && node->layout.host.shm_free_mib > 0 && node->layout.host.shm_free_mib <= needed_mib(node);
}

void check_shared_memory(struct decision *decision)
{
    const struct node *node = NULL;
    struct finding *finding = find_on_nodes(decision, FINDING_SMALL_SHM, is_short, &node);

    if (!finding)
        return;
    finding->headline =
        arena_format(decision->arena, "/dev/shm on %s has %" PRIu64 " MB free, and the step needs about %" PRIu64 " MB",
                     blamed(decision, finding), node->layout.host.shm_free_mib - 1, needed_mib(node));
    finding->advice = "remove old files from it, or ask the administrator to enlarge it";
}
