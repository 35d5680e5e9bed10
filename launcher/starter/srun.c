/* Slurm's srun. */
#include "launcher/starter/starter.h"

#include "core/slurm/conf.h"
#include "launcher/commands.h"

#include <stdlib.h>
#include <string.h>

const char *find_srun_option(const struct launch *launch, const char *name)
{
    const char *value = NULL;

    for (size_t i = 0; !value && i < launch->segment_count; i++)
        value = srun_option(launch->segments[i].options.items, launch->segments[i].options.count, name);
    return value;
}

/* Given an option and no program, srun says what is missing, and starts nothing. That covers the site's plugins. */
static int ask_srun(const struct launch *launch, const char *option)
{
    const char *answer = COMMAND_QUERY(launch->arena, launch->starter_path, option).output;

    return strstr(answer, "requires an argument") ? 1 : strstr(answer, "No command given") ? 0 : UNKNOWN_OPTION;
}

static int count_values(const struct launch *launch, char *const *option)
{
    const int answer =
        launch->starter_path && !srun_option_is_certain(*option) ? ask_srun(launch, *option) : UNKNOWN_OPTION;

    return answer == UNKNOWN_OPTION ? srun_count_values(*option) : answer;
}

/* A login node of a configless cluster has no slurm.conf. */
const char *cluster_setting(struct launch *launch, const char *key)
{
    struct arena *arena = launch->arena;
    const struct conf_value value = slurm_conf_get("slurm.conf", key);

    if (value.has_file)
        return arena_copy(arena, value.text);
    if (!launch->slurm_settings)
        launch->slurm_settings = COMMAND_QUERY(arena, "scontrol", "show", "config").output;
    return arena_copy(arena, slurm_text_get(arena_copy(arena, launch->slurm_settings), key).text);
}

void read_srun_ports(struct launch *launch)
{
    port_range_parse(cluster_setting(launch, "SrunPortRange"), &launch->request.ports);
}

static const char *find_unwrappable(const struct launch *launch)
{
    if (launch->segment_count > 1 && find_srun_option(launch, "--multi-prog"))
        return "--multi-prog";
    for (const struct segment *segment = launch->segments; segment < launch->segments + launch->segment_count;
         segment++)
        if (srun_binding_options(segment->options.items, segment->options.count, &process_environment).in_container)
            return "a container option";
    return find_srun_option(launch, "--bcast") ? "--bcast" : NULL;
}

static bool leave_to_plugin(struct launch *launch)
{
    if (ask_srun(launch, "--comm-tune") == UNKNOWN_OPTION)
        return false;
    arguments_add(launch->arena, &launch->added_options,
                  arena_format(launch->arena, "--comm-tune=%s", launch->typed_options));
    return true;
}

static bool prepare(struct launch *launch, struct error *error)
{
    const char *program = launch->segments[launch->segment_count - 1].program.items[0];

    read_srun_ports(launch);
    if (launch->request.job_config.options.mode != MODE_OBSERVE)
        choose_mpi_option(launch);
    /* squeue would show the wrapper's name. */
    if (!getenv("SLURM_JOB_ID") && !getenv("SLURM_JOB_NAME") && !find_srun_option(launch, "--jobid") &&
        !find_srun_option(launch, "--job-name"))
        arguments_add(launch->arena, &launch->added_options,
                      arena_format(launch->arena, "--job-name=%s", path_name(program)));
    return !find_srun_option(launch, "--multi-prog") || wrap_task_table(launch, program, error);
}

static struct binding_options user_binding(const struct launch *launch)
{
    return srun_binding_options(launch->segments->options.items, launch->segments->options.count, &process_environment);
}

static struct task identify_task(void)
{
    const uint32_t tasks = env_number("SLURM_NTASKS", 1);

    /* --preserve-env leaves SLURM_NTASKS the job's, but only it counts all components of a heterogeneous step. */
    return (struct task){.rank = env_number("SLURM_PROCID", 0),
                         .world_size = getenv("SLURM_HET_SIZE") ? tasks : env_number("SLURM_STEP_NUM_TASKS", tasks),
                         .local_rank = env_number("SLURM_LOCALID", 0),
                         .local_size = own_local_tasks()};
}

const struct process_starter srun_starter = {
    .kind = STARTER_SRUN,
    .names = "srun*|yhrun|dsrun",
    .count_values = count_values,
    .options_per_segment = true,
    .find_unwrappable = find_unwrappable,
    .leave_to_plugin = leave_to_plugin,
    .prepare = prepare,
    .user_binding = user_binding,
    .identify_task = identify_task,
};
