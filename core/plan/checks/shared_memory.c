#include "core/plan/checks/checks.h"

/* The estimate is a lower bound for MPI's and NCCL's buffers between the tasks of a node. */
static struct fact lacks_shared_memory(const struct step *step, const struct node *node)
{
    enum { MIB_PER_NODE = 96, MIB_PER_TASK = 8, MIB_PER_GPU = 96 };
    const uint64_t needed =
        MIB_PER_NODE + (uint64_t)MIB_PER_TASK * node->tasks + (uint64_t)MIB_PER_GPU * node->resources.gpus;
    const uint64_t free_plus_one = node->resources.host.shm_free_mib;
    const bool communicates = step->node_count > 1 || node->tasks > 1 || node->resources.gpus > 1;

    if (!communicates || free_plus_one == 0 || free_plus_one > needed)
        return FACT(NONE);
    return FACT(SMALL_SHM, .measured = (double)free_plus_one - 1, .expected = (double)needed);
}

void check_shared_memory(struct planner *planner)
{
    check_nodes(planner, FINDING_SMALL_SHM, lacks_shared_memory);
}
