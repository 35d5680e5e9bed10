#include "core/plan/checks/checks.h"

uint64_t world_size(const struct step *step)
{
    uint64_t tasks = 0;

    for (size_t node = 0; node < step->node_count; node++)
        tasks += step->nodes[node].tasks;
    return tasks;
}

void run_checks(struct planner *planner)
{
    static void (*const checks[])(struct planner *) = {
        check_program,  check_transports, check_forwarding,      check_limits,  check_shared_memory, check_gpu_stack,
        check_versions, check_spelling,   check_copied_settings, check_comm_id, check_characters,
    };

    for (size_t i = 0; i < COUNT_OF(checks); i++)
        checks[i](planner);
}
