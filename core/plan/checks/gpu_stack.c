#include "core/plan/checks/checks.h"

static enum use uses_gpus(const struct node *node)
{
    static const char *const libraries[] = {"libcuda", "libnccl", "libamdhip", "librccl", "torch.nccl"};

    for (size_t i = 0; i < COUNT_OF(libraries); i++)
        if (program_has(&node->resources.program, libraries[i]))
            return USE_CERTAIN;
    return USE_POSSIBLE;
}

static struct fact lacks_gpudirect(const struct step *step, const struct node *node)
{
    (void)step;
    return node->resources.gpus > 0 && node->resources.host.gpudirect == ABSENT ? FACT(NO_GPUDIRECT) : FACT(NONE);
}

static struct fact has_acs(const struct step *step, const struct node *node)
{
    const char *bridge = node->resources.host.acs_bridge;
    const bool matters = node->resources.gpus > 1 || (node->resources.gpus > 0 && step->node_count > 1);

    return bridge && matters ? FACT(ACS, .node = node->inventory.name, .device = bridge) : FACT(NONE);
}

static struct fact lacks_fabric_manager(const struct step *step, const struct node *node)
{
    (void)step;
    return node->resources.gpus > 0 && node->resources.host.fabric_manager == ABSENT ? FACT(NO_FABRIC_MANAGER)
                                                                                     : FACT(NONE);
}

/* Nodes may differ by design, so a GPU is missing only where this node was allocated it, or has a task for it. */
static void check_gpu_counts(struct planner *planner)
{
    const struct step *step = planner->step;
    const struct node *fullest = step->nodes;
    struct finding *finding = NULL;

    for (const struct node *node = step->nodes; node < step->nodes + step->node_count; node++)
        if (node->resources.gpus > fullest->resources.gpus)
            fullest = node;
    for (size_t i = 0; i < step->node_count; i++) {
        const struct node *node = &step->nodes[i];
        const uint32_t granted = node->resources.host.granted_gpus, found = node->resources.gpus;
        const uint32_t expected = granted || fullest->resources.host.granted_gpus ? granted
                                  : node->tasks == fullest->tasks                 ? node->tasks
                                                                                  : 0;

        if (!node->resources.failure && found < expected && fullest->resources.gpus >= expected &&
            (granted || found > 0))
            add_detail(planner, note_node(planner, &finding, FINDING_GPU_MISSING, i, FACT(GPU_MISSING)),
                       FACT(GPU_COUNT, .node = node->inventory.name, .measured = found, .expected = expected));
    }
    limit_by_use(planner, finding, step_use(planner, uses_gpus));
}

void check_gpu_stack(struct planner *planner)
{
    check_gpu_counts(planner);
    limit_by_use(planner, check_nodes(planner, FINDING_NO_FABRIC_MANAGER, lacks_fabric_manager),
                 step_use(planner, uses_gpus));
    if (planner->plan.rail_count > 0 && planner->plan.rdma != CHECK_FAILED)
        check_nodes(planner, FINDING_NO_GPUDIRECT, lacks_gpudirect);
    check_nodes(planner, FINDING_ACS, has_acs);
}
