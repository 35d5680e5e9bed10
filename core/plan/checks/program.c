#include "core/plan/checks/checks.h"

static bool lacks_program(const struct step *step, const struct node *node)
{
    (void)step;
    return node->inventory.missing_program != NULL;
}

void check_program(struct planner *planner)
{
    const struct node *node = NULL;
    struct finding *finding = find_on_nodes(planner, FINDING_NO_PROGRAM, lacks_program, &node);
    const struct host *first = &planner->step->nodes[0].resources.host;

    if (finding)
        finding->headline = arena_format(planner->arena, "the program %s is missing or not executable on %s",
                                         node->inventory.missing_program, blamed(planner, finding));
    if (first->is_mpi_program && !first->has_pmi && world_size(planner->step) > 1) {
        finding = add_finding(planner, FINDING_NO_PMI);
        finding->headline =
            "this MPI program gets no PMI from srun, so it will abort, or run each task as a job of its own";
        finding->advice = "srun --mpi=pmix, or --mpi=pmi2 for MPICH";
    }
}
