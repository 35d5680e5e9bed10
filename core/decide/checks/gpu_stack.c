#include "core/decide/checks/checks.h"

static bool lacks_gpudirect(const struct step *step, const struct node *node)
{
    (void)step;
    return node->layout.gpus > 0 && node->layout.host.gpudirect == ABSENT;
}

static bool has_acs(const struct step *step, const struct node *node)
{
    return node->layout.host.acs_bridge && (node->layout.gpus > 1 || (node->layout.gpus > 0 && step->node_count > 1));
}

static bool lacks_fabric_manager(const struct step *step, const struct node *node)
{
    (void)step;
    return node->layout.gpus > 0 && node->layout.host.fabric_manager == ABSENT;
}

/* Nodes may differ by design, so a GPU is missing only where this node was promised it, or has a task for it. */
static void check_gpu_counts(struct decision *decision)
{
    const struct step *step = decision->step;
    const struct node *fullest = step->nodes;
    struct finding *finding = NULL;

    for (const struct node *node = step->nodes; node < step->nodes + step->node_count; node++)
        if (node->layout.gpus > fullest->layout.gpus)
            fullest = node;
    for (size_t i = 0; i < step->node_count; i++) {
        const struct node *node = &step->nodes[i];
        const uint32_t granted = node->layout.host.granted_gpus, found = node->layout.gpus;
        const uint32_t expected = granted || fullest->layout.host.granted_gpus ? granted
                                  : node->tasks == fullest->tasks              ? node->tasks
                                                                               : 0;

        if (!node->layout.trouble && found < expected && fullest->layout.gpus >= expected && (granted || found > 0))
            finding_detail(decision->arena, note_node(decision, &finding, FINDING_GPU_MISSING, i),
                           "%s has %u of the step's %u GPUs", node->survey.name, found, expected);
    }
    if (finding) {
        finding->headline = arena_format(decision->arena, "a GPU is missing on %s", blamed(decision, finding));
        advise_exclusion(decision, finding);
        /* An MPI job that asked for no GPUs may well use none. */
        if (fullest->layout.host.granted_gpus == 0 && fullest->layout.host.is_mpi_program && !step->options.torch)
            finding->severity = SMALLER(finding->severity, SEVERITY_WARNING);
    }
}

void check_gpu_stack(struct decision *decision)
{
    struct arena *arena = decision->arena;
    const struct node *node = NULL;
    struct finding *finding = NULL;

    check_gpu_counts(decision);
    if ((finding = find_on_nodes(decision, FINDING_NO_FABRIC_MANAGER, lacks_fabric_manager, &node))) {
        finding->headline =
            arena_format(arena, "NVSwitch's fabric manager is not running on %s, where CUDA then cannot start",
                         blamed(decision, finding));
        finding->advice = arena_format(arena, "%s, and ask the administrator to start nvidia-fabricmanager",
                                       exclusion_of(decision, finding));
    }
    if (decision->plan.rail_count > 0 && decision->plan.rdma != CHECK_FAILED &&
        (finding = find_on_nodes(decision, FINDING_NO_GPUDIRECT, lacks_gpudirect, &node))) {
        finding->headline =
            arena_format(arena, "there is no GPUDirect RDMA on %s, so its GPUs' traffic is copied through host memory",
                         blamed(decision, finding));
        finding->advice = "ask the administrator to load nvidia_peermem, or to use the open kernel driver for DMA-BUF";
    }
    if ((finding = find_on_nodes(decision, FINDING_ACS, has_acs, &node))) {
        finding->headline = arena_format(arena, "PCIe ACS on %s sends the GPUs' peer traffic through the CPU",
                                         blamed(decision, finding));
        finding_detail(arena, finding, "on %s, at the bridge %s", node->survey.name, node->layout.host.acs_bridge);
        finding->advice = "ask the administrator to switch ACS off on the PCIe switches";
    }
}
