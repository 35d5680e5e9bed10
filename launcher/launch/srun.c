/* What `comm-tune srun` knows about srun. */
#include "launcher/launch/launch.h"

#include "core/inventory/program.h"
#include "core/slurm/conf.h"
#include "core/util/message.h"
#include "core/util/os/file.h"
#include "core/util/string.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool has_option(const struct launch *launch, const char *name)
{
    for (size_t i = 0; i < launch->segment_count; i++)
        if (srun_option(launch->segments[i].options.items, launch->segments[i].options.count, name))
            return true;
    return false;
}

/* A login node of a configless cluster has no slurm.conf. */
static const char *cluster_setting(struct launch *launch, const char *key)
{
    struct arena *arena = launch->arena;
    const struct conf_value value = slurm_conf_get("slurm.conf", key);

    if (value.has_file)
        return arena_copy(arena, value.text);
    if (!launch->slurm_settings)
        launch->slurm_settings = COMMAND_QUERY(arena, "scontrol", "show", "config").output;
    return arena_copy(arena, slurm_text_get(arena_copy(arena, launch->slurm_settings), key).text);
}

/* --mpi=list also names plugins that cannot load their library. srun loads one before it rejects this job id. */
static bool srun_can_load(struct launch *launch, const char *option)
{
    const struct command answer = COMMAND_QUERY(launch->arena, launch->starter, option, "--jobid=67100000", "true");

    return answer.status >= 0 && !strcasestr(answer.output, "mpi");
}

/* A script shows no MPI of its own, so the one that the job has loaded stands for it. */
static enum mpi_kind mpi_of_job(struct launch *launch)
{
    const struct arguments *program = &launch->segments[launch->segment_count - 1].program;
    const char *libraries = needed_libraries(
        launch->arena, program->count ? find_program(launch->arena, &process_environment, program->items[0]) : NULL);
    char path[PATH_MAX];

    if (linked_mpi(libraries) != MPI_NONE)
        return linked_mpi(libraries);
    if (strstr(libraries, "libpmix") || strstr(libraries, "libcommtune"))
        return MPI_OPEN_MPI;
    if (!find_in_path(getenv("PATH"), "mpirun", X_OK, path, sizeof path))
        return MPI_NONE;
    const char *beside = arena_format(launch->arena, "%.*sompi_info", (int)(path_name(path) - path), path);
    return access(beside, X_OK) == 0 ? MPI_OPEN_MPI : MPI_MPICH;
}

const char *mpi_option_for(struct launch *launch)
{
    if (has_option(launch, "--mpi") || !is_empty(getenv("SLURM_MPI_TYPE")))
        return NULL;

    const char *usual = cluster_setting(launch, "MpiDefault");
    if (!is_empty(usual) && !streq(usual, "none") && !streq(usual, "(null)"))
        return NULL;

    /* Open MPI before 5 can fall back on PMI-2, and an MPI that is not installed here may be on the nodes. */
    const enum mpi_kind mpi = mpi_of_job(launch);
    if (mpi != MPI_MPICH && srun_can_load(launch, "--mpi=pmix"))
        return "--mpi=pmix";
    return mpi != MPI_NONE && srun_can_load(launch, "--mpi=pmi2") ? "--mpi=pmi2" : NULL;
}

void read_srun_request(struct launch *launch)
{
    const struct arguments *options = &launch->segments[0].options;

    launch->request.binding_options = srun_binding_options(options->items, options->count, &process_environment);
    port_range_parse(cluster_setting(launch, "SrunPortRange"), &launch->request.ports);
}

static int prepare(struct launch *launch)
{
    const struct arguments *program = &launch->segments[launch->segment_count - 1].program;
    struct error error;

    if (has_option(launch, "--multi-prog") && !wrap_task_table(launch, program->items[0], &error)) {
        say("error", "%s", error.text);
        return EXIT_STOPPED;
    }
    read_srun_request(launch);
    const char *mpi = launch->request.job_config.options.mode == MODE_OBSERVE ? NULL : mpi_option_for(launch);
    if (mpi)
        arguments_add(launch->arena, &launch->added_options, mpi);
    /* The queue would show the wrapper's name. */
    if (!getenv("SLURM_JOB_ID") && !getenv("SLURM_JOB_NAME") && !has_option(launch, "--jobid") &&
        !has_option(launch, "--job-name"))
        arguments_add(launch->arena, &launch->added_options,
                      arena_format(launch->arena, "--job-name=%s", path_name(program->items[0])));
    return 0;
}

const struct dialect srun_dialect = {STARTER_SRUN, srun_count_values, "multi-prog bcast", prepare};
