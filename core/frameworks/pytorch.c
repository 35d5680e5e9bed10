/* A script that calls init_process_group with its default, env://. The `torch` option says that any program does. */
#include "core/frameworks/framework.h"

#include <string.h>

static bool is_used_by(const struct parsed_command *command)
{
    return python_has(command->python, "init_process_group(") || (command->task->torch && !*command->program);
}

static struct parameter given(const struct parsed_command *command, const char *variable)
{
    struct parameter parameter = find_variable(command, variable);

    parameter.is_doubtful |= python_may_set(command->python, variable);
    return parameter;
}

static void read_pytorch(const struct parsed_command *command, struct rendezvous *rendezvous)
{
    const struct parameter size = given(command, "WORLD_SIZE");

    /* Without the option, the script numbers its ranks itself, and may not use these variables at all. */
    if (!command->task->torch && (command->task->nodes == 1 || python_may_set(command->python, "MASTER_ADDR") ||
                                  strstr(command->python, "init_method")))
        return;
    set_task_ranks(rendezvous, command);
    rendezvous->is_doubtful = !command->task->torch || python_has(command->python, "tcp:// file:// store=");
    rendezvous->rank = first_given(given(command, "RANK"), rendezvous->rank);
    if (size.value)
        set_size(rendezvous, size);
    set_address(rendezvous, command->arena, given(command, "MASTER_ADDR"), given(command, "MASTER_PORT"));
}

const struct framework framework_pytorch = {.name = "PyTorch", .is_used_by = is_used_by, .read = read_pytorch};
