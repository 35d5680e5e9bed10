/* What `comm-tune srun` knows about srun. */
#include "launcher/launch/launch.h"

#include "core/inventory/program.h"
#include "core/slurm/conf.h"
#include "core/util/clock.h"
#include "core/util/message.h"
#include "core/util/os/file.h"
#include "core/util/string.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { QUESTION_MS = 5000 };

static const char short_with_value[] = "ABCDFGJLMNSTWbcdeimnopqrtwx", short_with_optional_value[] = "IKk";

/* Those whose value is optional are here too, since getopt takes such a value only behind '='. */
static const char long_without_value[] =
    "bell comm-tune compress contiguous disable-status exact exclusive external-launcher help hold immediate "
    "kill-on-bad-exit label multi-prog nice no-allocate no-bell no-kill overcommit overlap oversubscribe preserve-env "
    "propagate pty quiet quit-on-interrupt reboot resv-ports send-libs spread-job test-only unbuffered usage "
    "use-min-nodes verbose version wait-for-children x11 bcast";

static const char long_with_value[] =
    "account acctg-freq bb bbf bcast-exclude begin chdir cluster-constraint clusters comment constraint container "
    "container-id core-spec cores-per-socket cpu-bind cpu-freq cpus-per-gpu cpus-per-task deadline delay-boot "
    "dependency "
    "distribution epilog error exclude export extra extra-node-info gid gpu-bind gpu-freq gpus gpus-per-node "
    "gpus-per-socket gpus-per-task gres gres-flags het-group hint input job-name jobid licenses mail-type mail-user "
    "mcs-label mem mem-bind mem-per-cpu mem-per-gpu mincpus mpi msg-timeout network nodefile nodelist nodes ntasks "
    "ntasks-per-core ntasks-per-gpu ntasks-per-node ntasks-per-socket open-mode output partition power prefer priority "
    "profile prolog qos relative reservation segment signal slurmd-debug sockets-per-node switches task-epilog "
    "task-prolog "
    "thread-spec threads threads-per-core time time-min tmp tres-bind tres-per-task uid wait wckey";

static int count_values(const char *option)
{
    if (option[1] == '-') {
        if (strchr(option, '=') || list_has(long_without_value, " ", option + 2))
            return 0;
        return list_has(long_with_value, " ", option + 2) ? 1 : UNKNOWN_OPTION;
    }
    /* Short options can be run together, and the first that takes a value takes the rest. */
    for (const char *letter = option + 1; *letter && !strchr(short_with_optional_value, *letter); letter++)
        if (strchr(short_with_value, *letter))
            return letter[1] == '\0';
    return 0;
}

static bool has_option(const struct launch *launch, const char *stem)
{
    for (size_t i = 0; i < launch->segment_count; i++)
        if (long_option(launch->segments[i].options.items, launch->segments[i].options.count, stem))
            return true;
    return false;
}

/* A login node of a configless cluster has no slurm.conf. */
static const char *cluster_setting(struct launch *launch, const char *key)
{
    const char *value = slurm_conf_value(launch->arena, "slurm.conf", key);
    struct arguments scontrol = {0};

    if (value)
        return value;
    if (!launch->slurm_settings) {
        ARGUMENTS_ADD(launch->arena, &scontrol, "scontrol", "show", "config");
        launch->slurm_settings = command_run(launch->arena, &scontrol, now_ms() + QUESTION_MS).output;
    }
    return slurm_text_value(launch->arena, launch->slurm_settings, key);
}

/* --mpi=list also names a plugin that cannot load its library. srun loads it before it finds that no job can have this
 * id. */
static bool srun_can_load(struct launch *launch, const char *option)
{
    struct arguments srun = {0};

    ARGUMENTS_ADD(launch->arena, &srun, launch->starter, option, "--jobid=67100000", "true");
    const struct command answer = command_run(launch->arena, &srun, now_ms() + QUESTION_MS);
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
    if (!getenv("SLURM_JOB_ID") && !getenv("SLURM_JOB_NAME") && !has_option(launch, "--job") &&
        !has_option(launch, "-J"))
        arguments_add(launch->arena, &launch->added_options,
                      arena_format(launch->arena, "--job-name=%s", path_name(program->items[0])));
    return 0;
}

const struct dialect srun_dialect = {STARTER_SRUN, count_values, "multi-prog bcast", prepare};
