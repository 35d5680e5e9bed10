#include "core/plan/checks/checks.h"

static bool lacks_gpudirect(const struct step *step, const struct node *node)
{
    (void)step;
    return node->resources.gpus > 0 && node->resources.host.gpudirect == ABSENT;
}

static bool has_acs(const struct step *step, const struct node *node)
{
    return node->resources.host.acs_bridge &&
           (node->resources.gpus > 1 || (node->resources.gpus > 0 && step->node_count > 1));
}

static bool lacks_fabric_manager(const struct step *step, const struct node *node)
{
    (void)step;
    return node->resources.gpus > 0 && node->resources.host.fabric_manager == ABSENT;
}

/* Nodes may differ by design, so a GPU is missing only where this node was promised it, or has a task for it. */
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
            finding_detail(planner->arena, note_node(planner, &finding, FINDING_GPU_MISSING, i),
                           "%s has %u of the step's %u GPUs", node->inventory.name, found, expected);
    }
    if (finding) {
        finding->headline = arena_format(planner->arena, "a GPU is missing on %s", blamed(planner, finding));
        advise_exclusion(planner, finding);
        /* An MPI job that asked for no GPUs may well use none. */
        if (fullest->resources.host.granted_gpus == 0 && fullest->resources.host.is_mpi_program && !step->options.torch)
            finding->severity = SMALLER(finding->severity, SEVERITY_WARNING);
    }
}

void check_gpu_stack(struct planner *planner)
{
    struct arena *arena = planner->arena;
    const struct node *node = NULL;
    struct finding *finding = NULL;

    check_gpu_counts(planner);
    if ((finding = find_on_nodes(planner, FINDING_NO_FABRIC_MANAGER, lacks_fabric_manager, &node))) {
        finding->headline =
            arena_format(arena, "NVSwitch's fabric manager is not running on %s, where CUDA then cannot start",
                         blamed(planner, finding));
        finding->advice = arena_format(arena, "%s, and ask the administrator to start nvidia-fabricmanager",
                                       exclusion_of(planner, finding));
    }
    if (planner->plan.rail_count > 0 && planner->plan.rdma != CHECK_FAILED &&
        (finding = find_on_nodes(planner, FINDING_NO_GPUDIRECT, lacks_gpudirect, &node))) {
        finding->headline =
            arena_format(arena, "there is no GPUDirect RDMA on %s, so its GPUs' traffic is copied through host memory",
                         blamed(planner, finding));
        finding->advice = "ask the administrator to load nvidia_peermem, or to use the open kernel driver for DMA-BUF";
    }
    if ((finding = find_on_nodes(planner, FINDING_ACS, has_acs, &node))) {
        finding->headline = arena_format(arena, "PCIe ACS on %s sends the GPUs' peer traffic through the CPU",
                                         blamed(planner, finding));
        finding_detail(arena, finding, "on %s, at the bridge %s", node->inventory.name,
                       node->resources.host.acs_bridge);
        finding->advice = "ask the administrator to switch ACS off on the PCIe switches";
    }
}
