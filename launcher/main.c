/* The comm-tune command. */
#include "launcher/commands.h"

#include "core/agent/agent.h"
#include "core/coordinator/coordinator.h"
#include "core/diagnose/stacks/stacks.h"
#include "core/spawn/fork_agent.h"
#include "core/util/string.h"

const struct subcommand *const subcommands[] = {&check_command,  &why_command,    &stats_command,
                                                &bench_command,  &plan_command,   &snapshot_command,
                                                &replay_command, &config_command, NULL};

int main(int argc, char **argv)
{
    const char *name = argc > 1 ? argv[1] : "";

    if (streq(name, "coordinator"))
        return coordinator_main();
    if (streq(name, "job-coordinator"))
        return job_coordinator_main();
    if (streq(name, "agent"))
        return agent_main();
    if (streq(name, "task"))
        return task_main(argv + 2);
    if (streq(name, "stacks"))
        return stacks_main(argv + 2);
    if (streq(name, "rank"))
        return rank_main(argv + 2);
    if (streq(name, "route"))
        return route_main(argv + 2);
    if (streq(name, "describe"))
        return describe_main(argv + 2);
    if (streq(name, FORK_AGENT_SUBCOMMAND))
        return fork_agent_main(argv + 2);
    if (streq(name, "help"))
        return print_help(&launch_command);
    for (size_t i = 0; subcommands[i]; i++)
        if (streq(name, subcommands[i]->name))
            return run_subcommand(subcommands[i], argc - 1, argv + 1);
    return run_subcommand(&launch_command, argc, argv);
}
