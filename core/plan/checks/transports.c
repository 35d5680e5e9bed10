/* A list of transports that was written for one node, or for a network that these nodes lack. */
#include "core/plan/checks/checks.h"

#include "core/libraries/library.h"

static void check_library(struct planner *planner, const struct library *library)
{
    const size_t first = planner->plan.finding_count;
    const enum use use = step_use(planner, library->needs_unlisted_transport);

    for (size_t node = 0; use != USE_NONE && node < planner->step->node_count; node++) {
        if (library->needs_unlisted_transport(&planner->step->nodes[node]) == USE_NONE)
            continue;
        add_finding(planner, FINDING_SETTING_UNREACHABLE,
                    FACT(NO_TRANSPORT, .setting = transport_setting(library, node_inventory(planner, node))));
        limit_findings_by_use(planner, first, use);
        return;
    }
}

void check_transports(struct planner *planner)
{
    for (size_t i = 0; all_libraries[i] && !planner->targets->one_host && !planner->step->is_check; i++)
        if (all_libraries[i]->transport_variables)
            check_library(planner, all_libraries[i]);
}
