/* How the tasks are to be placed, and the warnings about it. Each task places itself when it applies the plan. */
#include "core/plan/planner.h"

static bool lacks_topology(const struct step *step, const struct node *node)
{
    (void)step;
    return node->resources.failure != NULL;
}

static bool shares_gpus(const struct step *step, const struct node *node)
{
    (void)step;
    return node->resources.gpus > 0 && node->tasks > node->resources.gpus;
}

static bool hides_gpus(const struct step *step, const struct node *node)
{
    return step->binding_options.gpus_per_task && !step->binding_options.shares_gpus && node->resources.gpus > 1 &&
           node->tasks > 1;
}

static bool lost_cpus(const struct step *step, const struct node *node)
{
    const uint64_t asked = step->binding_options.lost_cpus_per_task;

    return asked > 1 && node->resources.cpus > 0 &&
           (node->resources.gpus > 0 || node->resources.cpus < asked * node->tasks);
}

static bool starves_gpus(const struct step *step, const struct node *node)
{
    return node->resources.gpus > 0 && node->resources.cpus <= node->tasks && !lost_cpus(step, node);
}

static bool is_remote(const struct step *step, const struct node *node)
{
    return node->resources.remote_tasks > 0 && !step->binding_options.binds_cpus;
}

static void check_gpus(struct planner *planner)
{
    struct arena *arena = planner->arena;
    const struct node *node = NULL;
    struct finding *finding = find_on_nodes(planner, FINDING_SHARED_GPUS, shares_gpus, &node);

    if (finding) {
        finding->headline =
            arena_format(arena, "%u tasks share %u GPU%s on %s, and NCCL refuses two ranks on one GPU", node->tasks,
                         node->resources.gpus, node->resources.gpus == 1 ? "" : "s", blamed(planner, finding));
        finding->advice = arena_format(arena, "--ntasks-per-node=%u, or ignore=%s if the program does not use NCCL",
                                       node->resources.gpus, finding_name(finding->kind));
    }
    if ((finding = find_on_nodes(planner, FINDING_HIDDEN_GPUS, hides_gpus, &node))) {
        finding->headline =
            arena_format(arena, "each task sees only its own GPU on %s, so its device index is 0 and not SLURM_LOCALID",
                         blamed(planner, finding));
        finding->advice = "--gpu-bind=none, or from Slurm 23.11 on --gres-flags=allow-task-sharing";
        if (node->resources.devices_constrained)
            finding_detail(arena, finding, "under ConstrainDevices, that also keeps NCCL and MPI from using NVLink");
        else
            finding->severity = SMALLER(finding->severity, SEVERITY_NOTE);
    }
}

static void check_cpus(struct planner *planner)
{
    struct arena *arena = planner->arena;
    const uint32_t asked = planner->step->binding_options.lost_cpus_per_task;
    const struct node *node = NULL;
    struct finding *finding = find_on_nodes(planner, FINDING_CPUS_PER_TASK, lost_cpus, &node);

    if (finding) {
        finding->headline =
            arena_format(arena, "--cpus-per-task=%u does not pass from sbatch or salloc to srun in this Slurm", asked);
        finding->advice = arena_format(arena, "srun --cpus-per-task=%u, or export SRUN_CPUS_PER_TASK=%u", asked, asked);
        if (node->resources.cpus >= (uint64_t)asked * node->tasks)
            finding->severity = SMALLER(finding->severity, SEVERITY_NOTE);
    }
    if ((finding = find_on_nodes(planner, FINDING_ONE_CPU, starves_gpus, &node))) {
        finding->headline =
            arena_format(arena, "each GPU task has one CPU on %s, which it must share with NCCL's polling threads",
                         blamed(planner, finding));
        finding->advice = "--cpus-per-task=4 or more, on srun itself";
    }
    if ((finding = find_on_nodes(planner, FINDING_FAR_CPUS, is_remote, &node))) {
        finding->headline =
            arena_format(arena, "%u of %u tasks on %s have all their CPUs on another socket than their GPU",
                         node->resources.remote_tasks, node->tasks, blamed(planner, finding));
        finding->advice = "--gres-flags=enforce-binding, or --exclusive";
    }
}

void plan_placement(struct planner *planner, const struct network_set *chosen)
{
    const struct step *step = planner->step;
    const struct node *node = NULL;
    struct finding *finding = find_on_nodes(planner, FINDING_NO_TOPOLOGY, lacks_topology, &node);

    if (finding) {
        finding->headline =
            arena_format(planner->arena, "the tasks on %s keep Slurm's binding", blamed(planner, finding));
        finding_detail(planner->arena, finding, "%s", node->resources.failure);
    }
    check_gpus(planner);
    check_cpus(planner);
    planner->plan.binding_plan = (struct binding_plan){
        .places = !step->options.site_enabled || !step->options.bind_none,
        .binds = !step->options.bind_none && !step->binding_options.binds_cpus,
        .own_gpus = step->options.own_gpus,
        .own_nics = step->options.own_nics,
        .verbose = step->options.verbose,
    };
    for (size_t i = 0; chosen->count > 0 && i < step->node_count; i++)
        planner->plan.variables[i].interfaces = interface_names(planner, chosen, i);
}
