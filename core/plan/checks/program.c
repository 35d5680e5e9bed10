/* Whether the program can start on every node, and as one MPI job. */
#include "core/plan/checks/checks.h"

static struct fact lacks_program(const struct step *step, const struct node *node)
{
    (void)step;
    return node->inventory.missing_program ? FACT(NO_PROGRAM, .name = node->inventory.missing_program) : FACT(NONE);
}

static struct fact lacks_library(const struct step *step, const struct node *node)
{
    const char *library = node->resources.program.loading.missing_library;
    const bool by_open_mpi =
        step->binding_options.by_mpirun && node->resources.host.pmis == PMI_X && !step->binding_options.starts_daemons;

    return library ? FACT(NO_LIBRARY, .name = library, .alternative = by_open_mpi ? "mpirun -x LD_LIBRARY_PATH" : NULL)
                   : FACT(NONE);
}

/* Where no node has it, the loader's own error comes at once. Otherwise the ranks that do start wait for the others. */
static void check_libraries(struct planner *planner)
{
    const struct step *step = planner->step;

    for (const struct node *node = step->nodes; node < step->nodes + step->node_count; node++) {
        if (node->resources.program.loading.is_complete) {
            limit_by_use(planner, check_nodes(planner, FINDING_LIBRARY_MISSING, lacks_library),
                         program_uses_mpi(&node->resources.program) ? USE_CERTAIN : USE_POSSIBLE);
            return;
        }
    }
}

static struct fact wrong_pmi(const struct step *step, const struct node *node)
{
    const struct binding_options *start = &step->binding_options;
    const uint32_t usable = node->resources.program.loading.pmis;
    const uint32_t offered = node->resources.host.pmis | (start->starts_daemons ? PMI_2 : 0);
    const char *mpi = mpi_needing(usable), *option = srun_option_for(usable);

    if (!usable || !offered || (usable & offered))
        return FACT(NONE);
    return start->by_mpirun
               ? FACT(WRONG_MPIRUN, .name = mpi, .wanted = option)
               : FACT(WRONG_PMI, .name = mpi, .found = offered == PMI_X ? "PMIx" : "PMI-2", .wanted = option);
}

/* A job that did not ask for any MPI may mean its tasks to run separately. */
static void check_pmi(struct planner *planner)
{
    const struct step *step = planner->step;
    const struct host *first = &step->nodes[0].resources.host;
    const struct fact wrong = wrong_pmi(step, &step->nodes[0]);

    if (wrong.kind != FACT_NONE)
        limit_by_use(planner, add_finding(planner, FINDING_WRONG_MPI, wrong),
                     step->binding_options.by_mpirun || step->binding_options.names_mpi ? USE_CERTAIN : USE_POSSIBLE);
    if (first->is_mpi_program && !first->has_pmi && !step->binding_options.by_mpirun)
        add_finding(planner, FINDING_NO_PMI, FACT(NO_PMI));
}

void check_program(struct planner *planner)
{
    if (planner->step->binding_options.in_container)
        return;
    check_nodes(planner, FINDING_NO_PROGRAM, lacks_program);
    check_libraries(planner);
    if (world_size(planner->step) > 1)
        check_pmi(planner);
}
