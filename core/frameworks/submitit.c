/* TorchDistributedEnvironment().export() raises an error if any of PyTorch's rank variables is already set. */
#include "core/frameworks/framework.h"

static bool is_used_by(const struct parsed_command *command)
{
    return python_has(command->python, "TorchDistributedEnvironment");
}

/* The submitted function is a pickle, which does not show whether it calls export(). */
static void read_submitit(const struct parsed_command *command, struct rendezvous *rendezvous)
{
    rendezvous->exports_ranks = true;
    if (command->task->tasks == 1 || (!command->task->torch && !is_used_by(command)))
        return;
    set_task_ranks(rendezvous, command);
    rendezvous->is_doubtful = true;
    set_address(rendezvous, command->arena,
                (struct parameter){"MASTER_ADDR", command->task->first_node, "submitit", .is_default = true},
                (struct parameter){0});
}

const struct framework framework_submitit = {
    .name = "submitit",
    .programs = "submitit.core._submit",
    .is_used_by = is_used_by,
    .read = read_submitit,
};
