/* comm-tune plan */
#include "launcher/commands.h"

#include "core/bind/place.h"
#include "core/report/placement.h"
#include "core/util/message.h"
#include "core/util/string.h"

#include <getopt.h>
#include <stdlib.h>

struct choices {
    const char *topology;
    uint64_t tasks, cpus_per_task;
    bool all_ports, json, help;
};

static bool parse_choices(int argc, char **argv, struct choices *choices, struct error *error)
{
    static const struct option options[] = {
        {"topology", required_argument, NULL, 't'},
        {"ntasks", required_argument, NULL, 'n'},
        {"cpus-per-task", required_argument, NULL, 'c'},
        {"all-ports", no_argument, NULL, 'a'},
        {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };

    for (int option = 0; (option = getopt_long(argc, argv, ":n:c:h", options, NULL)) != -1;) {
        uint64_t *count = option == 'n' ? &choices->tasks : &choices->cpus_per_task;

        if (option == '?' || option == ':')
            return refuse_option(argv, option, error);
        if ((option == 'n' || option == 'c') && (!parse_number(optarg, MAX_TASKS_A_NODE, count) || *count == 0))
            return FAIL(error, "%s takes a number from 1 to %d, not '%.60s'",
                        option == 'n' ? "--ntasks" : "--cpus-per-task", MAX_TASKS_A_NODE, optarg);
        if (option == 't')
            choices->topology = optarg;
        choices->all_ports |= option == 'a';
        choices->json |= option == 'j';
        choices->help |= option == 'h';
    }
    if (optind < argc)
        return FAIL(error, "plan: unexpected argument '%.60s'", argv[optind]);
    return choices->tasks > 0 || choices->help || FAIL(error, "plan needs --ntasks N");
}

static bool load_machine(struct arena *arena, const char *path, struct machine *machine, struct error *error)
{
    const char *correction = getenv("NCCL_TOPO_FILE");

    if (!path)
        return look_at_node(arena, &(struct inventory){0}, machine, error);
    prepare_discovery(&process_environment);
    return machine_from_path(path, machine, error) &&
           (is_empty(correction) || machine_correct(machine, correction, error));
}

int command_plan(int argc, char **argv)
{
    struct choices choices = {0};
    struct arena arena = {0};
    struct error error = {"this process may use none of the topology's CPUs"};
    struct task_binding *bindings = NULL;
    int status = EXIT_FAILED;

    if (!parse_choices(argc, argv, &choices, &error))
        return usage_error("%s", error.text);
    if (choices.help)
        return print_help();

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
