/* `accelerate launch` takes what its options leave out from a YAML file. With several GPUs, it then calls torchrun. */
#include "core/frameworks/framework.h"

#include <string.h>

struct launch_settings {
    struct parsed_options options;
    struct parameter path;
    const char *config; /* the file's text, or NULL */
};

static void read_config(const struct parsed_command *command, struct launch_settings *settings)
{
    const struct parameter hub = find_variable(command, "HF_HOME"), cache = find_variable(command, "XDG_CACHE_HOME");
    const struct parameter folder = first_given(hub, first_given(cache, find_variable(command, "HOME")));
    const struct parameter given = find_option(&settings->options, "--config_file");

    settings->path = given;
    settings->path.is_doubtful |= !given.name && folder.is_doubtful;
    if (!given.name && folder.value && !find_option(&settings->options, "--cpu").name)
        settings->path.value = arena_format(command->arena, "%s%s/accelerate/default_config.yaml", folder.value,
                                            hub.name     ? ""
                                            : cache.name ? "/huggingface"
                                                         : "/.cache/huggingface");
    settings->config = settings->path.value ? command->read_file(command->context, settings->path.value) : NULL;
}

/* Only a line `key: value` is understood, and the last one counts. Any other mention makes the value unknown. */
static struct parameter config_value(const struct launch_settings *settings, const char *key)
{
    const struct parsed_command *command = settings->options.command;
    const bool is_nested = starts_with(key, "deepspeed_");
    struct parameter found = {0};
    char line[512];

    if (!settings->config)
        return (struct parameter){settings->path.name ? key : NULL};
    for (const char *rest = settings->config; list_next(&rest, "\n", line, sizeof line);) {
        line[strcspn(line, "#")] = '\0';
        char *start = is_nested ? trim(line) : line;
        const bool is_plain = starts_with(start, key) && start[strlen(key)] == ':';
        const char *value = is_plain ? unquote(trim(start + strlen(key) + 1)) : "";

        if (list_has("null ~", " ", value))
            found = (struct parameter){0};
        else if (*value && !strchr("*&!|>{[", *value))
            found = (struct parameter){key, arena_copy(command->arena, value), settings->path.value,
                                       .is_doubtful = settings->path.is_doubtful || command->files_may_change};
        else if (is_plain || list_has(line, " \t\"':,{", key))
            found = (struct parameter){key};
    }
    return found;
}

static struct parameter given(const struct launch_settings *settings, const char *option)
{
    return first_given(find_option(&settings->options, option), config_value(settings, option + strlen("--")));
}

static bool calls_torchrun(const struct launch_settings *settings)
{
    const struct parsed_options *options = &settings->options;
    const char *type = config_value(settings, "distributed_type").value;
    uint64_t gpus = 0;

    if (find_option(options, "--cpu").value)
        return false;
    if (find_option(options, "--multi_gpu").value || find_option(options, "--use_fsdp").value ||
        find_option(options, "--use_megatron_lm").value)
        return true;
    if (find_option(options, "--use_deepspeed").value || streq(type, "DEEPSPEED"))
        return streq(given(settings, "--deepspeed_multinode_launcher").value, "standard");
    if (settings->config || settings->path.name)
        return type && list_has("MULTI_GPU FSDP MEGATRON_LM", " ", type);
    return parse_number(find_variable(options->command, "SLURM_GPUS_ON_NODE").value, UINT32_MAX, &gpus) && gpus > 1;
}

static void read_accelerate(const struct parsed_command *command, struct rendezvous *rendezvous)
{
    struct parsed_command launch = *command;

    if (streq(command->program, "accelerate")) {
        if (launch.arguments.count == 0 || !streq(without_marks(command->arena, launch.arguments.items[0]), "launch"))
            return;
        launch.arguments = strings_from(launch.arguments, 1);
    }
    struct launch_settings settings = {parse_options(
        &launch,
        "-q --quiet --cpu --multi_gpu --tpu --use_deepspeed --use_fsdp --use_megatron_lm --use_parallelism_config "
        "--tpu_cluster --no_tpu_cluster --tpu_use_sudo --same_network -m --module --no_python --debug "
        "--enable_cpu_affinity --dynamo_use_fullgraph "
        "--dynamo_use_dynamic --dynamo_use_regional_compilation",
        true)};

    read_config(command, &settings);
    /* The option's default hides the file's value, which may be a bug that a later release fixes. */
    const struct parameter backend = or_default(given(&settings, "--rdzv_backend"), "--rdzv_backend", "static");
    const bool is_backend_sure =
        streq(backend.value, "static") || (!backend.is_doubtful && starts_with(backend.name, "--"));
    const struct parameter config = find_option(&settings.options, "--rdzv_conf");
    const bool is_torchrun = calls_torchrun(&settings);

    if (!settings.options.has_operand)
        return;
    rendezvous->is_launcher = true;
    set_size(rendezvous, or_default(given(&settings, "--num_machines"), "--num_machines", "1"));
    if (rendezvous->max_size <= 1 || !backend.value || !list_has("static c10d", " ", backend.value))
        return;
    rendezvous->server = streq(backend.value, "static") ? SERVER_RANK_ZERO : SERVER_AT_ADDRESS;
    rendezvous->is_doubtful |= !is_torchrun || !is_backend_sure;
    rendezvous->rank = or_default(given(&settings, "--machine_rank"), "--machine_rank", "0");
    rendezvous->own_address = or_settable(find_variable(command, "PET_LOCAL_ADDR"), "PET_LOCAL_ADDR", NULL);
    if (!config.name)
        rendezvous->server_config = or_default(config, "--rdzv_conf", "");
    set_address(rendezvous, command->arena, given(&settings, "--main_process_ip"),
                or_default(given(&settings, "--main_process_port"), "--main_process_port", "29500"));
    /* On CPUs it only passes the address on to one worker, whose rank comes from the environment. */
    if (find_option(&settings.options, "--cpu").value ||
        streq(config_value(&settings, "distributed_type").value, "MULTI_CPU")) {
        rendezvous->is_launcher = false;
        rendezvous->is_doubtful = !command->task->torch;
        set_task_ranks(rendezvous, command);
    } else if (!is_torchrun && !find_option(&settings.options, "--machine_rank").value) {
        rendezvous->rank = (struct parameter){0};
    }
}

const struct framework framework_accelerate = {
    .name = "accelerate",
    .programs = "accelerate accelerate-launch accelerate.commands.launch",
    .read = read_accelerate,
};
