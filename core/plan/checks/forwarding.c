/* Over ssh, Open MPI's mpirun passes the job's variables only to the ranks on its own node. */
#include "core/plan/checks/checks.h"

#include "core/libraries/library.h"

static bool check_variable(struct planner *planner, const struct library *library, size_t owner,
                           const struct setting *setting)
{
    struct finding *finding = NULL;

    if (setting->file || setting->origin || is_empty(setting->value) ||
        !starts_with_any(setting->name, library->prefixes, COUNT_OF(library->prefixes)))
        return false;
    for (size_t node = 0; node < planner->step->node_count; node++)
        if (!inventory_setting(node_inventory(planner, node), setting->name))
            note_node(planner, &finding, FINDING_VARIABLE_MISSING, node,
                      FACT(NO_VARIABLE, .name = setting->name, .peer = node_name(planner, owner)));
    if (finding)
        limit_by_use(planner, finding, step_use(planner, library->use));
    return finding != NULL;
}

/* One variable of each library is enough to show the cause. mpirun forwards Open MPI's own. */
void check_forwarding(struct planner *planner)
{
    size_t owner = 0;

    if (!planner->step->binding_options.by_mpirun)
        return;
    for (size_t node = 1; node < planner->step->node_count; node++)
        if (node_inventory(planner, node)->setting_count > node_inventory(planner, owner)->setting_count)
            owner = node;
    const struct inventory *inventory = node_inventory(planner, owner);

    for (const struct library *const *library = all_libraries; *library; library++)
        for (size_t i = 0; *library != &library_open_mpi && i < inventory->setting_count; i++)
            if (check_variable(planner, *library, owner, &inventory->settings[i]))
                break;
}
