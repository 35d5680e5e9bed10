#include "core/plan/checks/checks.h"

static struct fact lacks_program(const struct step *step, const struct node *node)
{
    (void)step;
    return node->inventory.missing_program ? FACT(NO_PROGRAM, .name = node->inventory.missing_program) : FACT(NONE);
}

void check_program(struct planner *planner)
{

    const struct host *first = &planner->step->nodes[0].resources.host;

    if (planner->step->binding_options.in_container)
        return;
    check_nodes(planner, FINDING_NO_PROGRAM, lacks_program);
    if (first->is_mpi_program && !first->has_pmi && !planner->step->binding_options.by_mpirun &&
        world_size(planner->step) > 1)
        add_finding(planner, FINDING_NO_PMI, FACT(NO_PMI));
}
