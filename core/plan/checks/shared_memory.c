#include "core/plan/checks/checks.h"

#include <inttypes.h>

/* A floor, for MPI's and NCCL's buffers between the tasks of a node. */
static uint64_t needed_mib(const struct node *node)
{
    enum { FOR_THE_NODE = 96, A_TASK = 8, A_GPU = 96 };

    return FOR_THE_NODE + (uint64_t)A_TASK * node->tasks + (uint64_t)A_GPU * node->resources.gpus;
}

static bool is_short(const struct step *step, const struct node *node)
{
    const bool communicates = step->node_count > 1 || node->tasks > 1 || node->resources.gpus > 1;

    return communicates && node->resources.host.shm_free_mib > 0 &&
           node->resources.host.shm_free_mib <= needed_mib(node);
}

void check_shared_memory(struct planner *planner)
{
    const struct node *node = NULL;
    struct finding *finding = find_on_nodes(planner, FINDING_SMALL_SHM, is_short, &node);

    if (!finding)
        return;
    finding->headline =
        arena_format(planner->arena, "/dev/shm on %s has %" PRIu64 " MB free, and the step needs about %" PRIu64 " MB",
                     blamed(planner, finding), node->resources.host.shm_free_mib - 1, needed_mib(node));
    finding->advice = "remove old files from it, or ask the administrator to enlarge it";
}
