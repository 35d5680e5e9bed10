#include "core/decide/checks/checks.h"

static bool lacks_program(const struct step *step, const struct node *node)
{
    (void)step;
    return node->survey.missing_program != NULL;
}

void check_program(struct decision *decision)
{
    const struct node *node = NULL;
    struct finding *finding = find_on_nodes(decision, FINDING_NO_PROGRAM, lacks_program, &node);
    const struct host *first = &decision->step->nodes[0].layout.host;

    if (finding)
        finding->headline = arena_format(decision->arena, "the program %s is missing or not executable on %s",
                                         node->survey.missing_program, blamed(decision, finding));
    if (first->is_mpi_program && !first->has_pmi && world_size(decision->step) > 1) {
        finding = add_finding(decision, FINDING_NO_PMI);
        finding->headline =
            "this MPI program gets no PMI from srun, so it will abort, or run each task as a job of its own";
        finding->advice = "srun --mpi=pmix, or --mpi=pmi2 for MPICH";
    }
}
