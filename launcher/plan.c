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
    struct arena arena = {0};
    struct error error = {"this process may use none of the topology's CPUs"};
    struct task_binding *bindings = NULL;
    int status = EXIT_FAILED;

    (void)operands;
    if (choices.tasks == 0)
        return usage_error("plan needs --ntasks N");

    struct machine *machine = ARENA_NEW(&arena, struct machine, 1);
    struct place_request request = {.topology = &machine->topology,
                                    .gpus = &machine->gpus,
                                    .tasks = choices.tasks,
                                    .cpus_per_task = choices.cpus_per_task,
                                    .all_ports = choices.all_ports};
    if (load_machine(&arena, choices.topology, machine, &error)) {
        request.cpus = machine->cpus;
        bindings = place(&request);
    }
    if (!bindings)
        say("error", "%s", error.text);
    else if (choices.json)
        status = print_result(json_pretty(&arena, placement_json(&request, bindings)));
    else
        status = print_result(placement_table(&arena, &request, bindings));
    free(bindings);
    arena_free(&arena);
    return status;
}

static const struct command_option options[] = {
    {"ntasks", 'n', "N", "the number of tasks on the node (required)", .number = &choices.tasks, 1, MAX_TASKS_A_NODE},
    {"cpus-per-task", 'c', "N", "the CPUs of each task", .number = &choices.cpus_per_task, 1, MAX_TASKS_A_NODE},
    {"topology", 0, "FILE", "a snapshot, or hwloc's or NCCL's XML, instead of this node", .text = &choices.topology},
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
