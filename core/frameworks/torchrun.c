/* Each of torchrun's options takes its default from a variable PET_NAME. It ignores MASTER_ADDR and MASTER_PORT. */
#include "core/frameworks/framework.h"

#include <string.h>

enum { C10D_DEFAULT_PORT = 29400 };

static struct parameter given(const struct parsed_options *options, const char *option, const char *variable)
{
    return first_given(find_option(options, option), find_variable(options->command, variable));
}

static void read_static(const struct parsed_options *options, struct parameter endpoint, struct rendezvous *rendezvous)
{
    const struct parsed_command *command = options->command;
    const struct task_context *task = command->task;
    const bool is_whole_step = task->tasks == task->nodes && rendezvous->max_size == task->nodes;
    /* The `torch` option sets the node rank, and passes MASTER_ADDR and MASTER_PORT on. */
    const bool is_set_by_torch =
        task->torch && task->tasks == task->nodes && (rendezvous->max_size == 0 || rendezvous->max_size >= task->nodes);
    const struct parameter rank = given(options, "--node_rank", "PET_NODE_RANK");
    const struct parameter host = given(options, "--master_addr", "PET_MASTER_ADDR");
    const struct parameter port = given(options, "--master_port", "PET_MASTER_PORT");

    rendezvous->server = SERVER_RANK_ZERO;
    /* Alone and without a port, recent releases ignore the address and the rank. */
    rendezvous->is_doubtful |= rendezvous->max_size == 1 && !port.name && !endpoint.name && !task->torch;
    rendezvous->rank = is_whole_step || is_set_by_torch
                           ? or_settable(rank, "PET_NODE_RANK", number_text(command, task->node_index))
                           : or_default(rank, "--node_rank", "0");
    if (endpoint.name && !streq(endpoint.value, ""))
        set_endpoint(rendezvous, command->arena, endpoint, 0);
    else if (is_set_by_torch)
        set_address(rendezvous, command->arena, first_given(host, find_variable(command, "MASTER_ADDR")),
                    first_given(port, find_variable(command, "MASTER_PORT")));
    else if (is_whole_step)
        set_address(rendezvous, command->arena, or_settable(host, "PET_MASTER_ADDR", "127.0.0.1"),
                    or_settable(port, "PET_MASTER_PORT", "29500"));
    else
        set_address(rendezvous, command->arena, or_default(host, "--master_addr", "127.0.0.1"),
                    or_default(port, "--master_port", "29500"));
}

static void read_c10d(const struct parsed_options *options, struct parameter endpoint, struct rendezvous *rendezvous)
{
    const struct parameter config = given(options, "--rdzv_conf", "PET_RDZV_CONF");

    if (config.name && (!config.value || strstr(config.value, "store_type=file")))
        return;
    rendezvous->server = SERVER_AT_ADDRESS;
    set_endpoint(rendezvous, options->command->arena, or_default(endpoint, "--rdzv_endpoint", "localhost"),
                 C10D_DEFAULT_PORT);
    if (!config.name || !strstr(config.value, "is_host"))
        rendezvous->server_config = or_settable(config, "PET_RDZV_CONF", "is_host=1");
}

static void read_torchrun(const struct parsed_command *command, struct rendezvous *rendezvous)
{
    const struct parsed_options options = parse_options(
        command, "--standalone -m --module --no_python --run_path --use_env --virtual_local_rank -h --help", true);
    const struct task_context *task = command->task;
    const struct parameter standalone = given(&options, "--standalone", "PET_STANDALONE");
    const struct parameter backend =
        or_default(given(&options, "--rdzv_backend", "PET_RDZV_BACKEND"), "--rdzv_backend", "static");
    const struct parameter endpoint = given(&options, "--rdzv_endpoint", "PET_RDZV_ENDPOINT");

    if (!options.has_operand)
        return;
    rendezvous->is_launcher = true;
    rendezvous->is_doubtful = options.is_incomplete || (backend.is_doubtful && !backend.is_default);
    if (standalone.value && !streq(standalone.value, "0")) {
        set_size(rendezvous, (struct parameter){standalone.name, "1"});
        return;
    }
    set_size(rendezvous, or_default(given(&options, "--nnodes", "PET_NNODES"), "--nnodes",
                                    number_text(command, task->torch && task->tasks == task->nodes ? task->nodes : 1)));
    rendezvous->own_address = or_settable(given(&options, "--local_addr", "PET_LOCAL_ADDR"), "PET_LOCAL_ADDR", NULL);
    if (streq(backend.value, "static"))
        read_static(&options, endpoint, rendezvous);
    else if (streq(backend.value, "c10d"))
        read_c10d(&options, endpoint, rendezvous);
}

const struct framework framework_torchrun = {
    .name = "torchrun",
    .programs = "torchrun torch.distributed.run torch.distributed.launch",
    .read = read_torchrun,
};
