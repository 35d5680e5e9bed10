/* comm-tune plan */
#include "launcher/commands.h"

#include "core/bind/place.h"
#include "core/report/placement.h"
#include "core/util/message.h"
#include "core/util/string.h"

#include <stdlib.h>

static struct {
    const char *topology;
    uint32_t tasks, cpus_per_task;
    bool all_ports, json;
} choices;

static bool load_machine(struct arena *arena, const char *path, struct machine *machine, struct error *error)
{
    const char *correction = getenv("NCCL_TOPO_FILE");

    if (!path)
        return read_local_node(arena, &(struct inventory){0}, machine, error);
    prepare_discovery(&process_environment);
    return machine_from_path(path, machine, error) &&
           (is_empty(correction) || machine_correct(machine, correction, error));
}

static int run_plan(char **operands)
{
    static struct arena arena;
    static struct machine machine;
    struct error error;

    (void)operands;
    if (choices.tasks == 0)
        return usage_error("plan needs --ntasks N");

    if (!load_machine(&arena, choices.topology, &machine, &error))
        return exit_error(EXIT_FAILED, "%s", error.text);

    const struct place_request request = {.topology = &machine.topology,
                                          .cpus = machine.cpus,
                                          .gpus = &machine.gpus,
                                          .tasks = choices.tasks,
                                          .cpus_per_task = choices.cpus_per_task,
                                          .all_ports = choices.all_ports,
                                          .one_numa_node = same_word(getenv(NIC_POLICY_VARIABLE), "NUMA")};
    struct task_binding *bindings = place(&request);
    if (!bindings)
        return exit_error(EXIT_FAILED, "this process may use none of the topology's CPUs");

    const char *result = choices.json ? json_pretty(&arena, placement_json(&request, bindings))
                                      : placement_table(&arena, &request, bindings);
    free(bindings);
    if (machine.has_placeholder_cpus && !choices.json)
        say("note", "the file gives no CPUs for some NUMA nodes, so those CPU numbers are placeholders");
    return print_result(result);
}

static const struct command_option options[] = {
    {"ntasks", 'n', "N", "the number of tasks on the node (required)", .number = &choices.tasks, 1, MAX_TASKS_PER_NODE},
    {"cpus-per-task", 'c', "N", "the CPUs of each task", .number = &choices.cpus_per_task, 1, MAX_TASKS_PER_NODE},
    {"topology", 0, "FILE", "a snapshot, a capture, or hwloc's or NCCL's XML, instead of this node",
     .text = &choices.topology},
    {"all-ports", 0, NULL, "also use RDMA ports that are down", .flag = &choices.all_ports},
    {"json", 0, NULL, "print JSON", .flag = &choices.json},
    {0},
};

const struct subcommand plan_command = {
    .name = "plan",
    .usage = "plan --ntasks N [OPTION]...",
    .summary = "Show the CPUs, GPU and NIC that each task on one node would get.",
    .options = options,
    .run = run_plan,
};
