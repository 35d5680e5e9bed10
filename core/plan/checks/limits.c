/* Each task raises its own soft limits. These findings are for the hard ones. */
#include "core/plan/checks/checks.h"

enum { ENOUGH_MEMLOCK_KIB = 256 * 1024, FILES_FOR_THE_PROGRAM = 1024, FILES_A_PEER = 2 };

void check_limits(struct planner *planner)
{
    const struct step *step = planner->step;
    const uint64_t tasks = world_size(step), files = FILES_FOR_THE_PROGRAM + FILES_A_PEER * tasks;
    const bool uses_rdma = planner->plan.rdma == CHECK_PASSED || planner->plan.rdma == CHECK_NOT_TESTED;
    struct finding *memlock = NULL, *open_files = NULL;

    /* A job that did not ask keeps its limit of open files, until its peers alone would take half the usual one. */
    const bool raises_files = tasks > (step->options.site_enabled ? FILES_FOR_THE_PROGRAM / FILES_A_PEER / 2 : 1);
    planner->plan.limit_plan = (struct limit_plan){uses_rdma, raises_files ? (uint32_t)SMALLER(files, UINT32_MAX) : 0};
    for (size_t node = 0; node < step->node_count; node++) {
        const struct host *host = &step->nodes[node].resources.host;

        if (uses_rdma && host->memlock_kib > 0 && host->memlock_kib <= ENOUGH_MEMLOCK_KIB)
            note_node(planner, &memlock, FINDING_MEMLOCK, node,
                      FACT(MEMLOCK, .measured = (double)host->memlock_kib - 1, .expected = ENOUGH_MEMLOCK_KIB));
        if (tasks > 1 && host->open_files > 0 && host->open_files <= files)
            note_node(planner, &open_files, FINDING_OPEN_FILES, node,
                      FACT(OPEN_FILES, .measured = (double)host->open_files - 1, .expected = (double)files));
    }
}
