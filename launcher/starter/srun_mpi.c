/* Gives srun the --mpi that the program's MPI library needs. */
#include "launcher/starter/starter.h"

#include "core/inventory/program/program.h"
#include "core/report/finding/print.h"
#include "core/util/os/file.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* --mpi=list also names plugins that cannot load their library. srun loads one before it rejects this job id. */
static bool srun_can_load(struct launch *launch, const char *option)
{
    const struct command answer =
        COMMAND_QUERY(launch->arena, launch->starter_path, option, "--jobid=67100000", "true");

    return answer.status >= 0 && !strcasestr(answer.output, "mpi");
}

static struct strings last_command(const struct launch *launch)
{
    const struct arguments *typed = &launch->segments[launch->segment_count - 1].program;

    return (struct strings){(const char **)typed->items, typed->count};
}

/* A script links no MPI, so the MPI in PATH is assumed. */
static enum mpi_kind mpi_of_job(struct launch *launch)
{
    const struct strings program = skip_prefix_commands(launch->arena, &process_environment, last_command(launch));
    const char *libraries =
        read_elf(launch->arena,
                 program.count ? find_program(launch->arena, &process_environment, program.items[0]) : NULL)
            .libraries;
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

/* The one that the job or the site has named, or NULL. */
static const char *named_mpi(struct launch *launch)
{
    const char *name = find_srun_option(launch, "--mpi");

    if (name || !is_empty(name = getenv("SLURM_MPI_TYPE")))
        return name;
    name = cluster_setting(launch, "MpiDefault");
    return is_empty(name) || streq(name, "none") || streq(name, "(null)") ? NULL : name;
}

/* Replaces an --mpi that the program's MPI library cannot use. The last one counts. */
static void correct_mpi_option(struct launch *launch)
{
    const char *named = named_mpi(launch);

    if (!named || !starts_with(named, "pmi") || launch->segment_count > 1)
        return;
    const struct program program = inspect_program(launch->arena, &process_environment, last_command(launch));
    const enum pmi other = starts_with(named, "pmix") ? PMI_2 : PMI_X;
    const char *option = srun_option_for(other);

    if (launch->request.job_config.options.ignored[FINDING_WRONG_MPI] || !program_uses_mpi(&program) ||
        inspect_loading(launch->arena, &process_environment, last_command(launch), &program).pmis != other ||
        !srun_can_load(launch, option))
        return;
    if (find_srun_option(launch, "--mpi"))
        print_finding(STDERR_FILENO,
                      &(struct finding){
                          FINDING_WRONG_MPI, SEVERITY_NOTE,
                          .summary = FACT(PMI_REPLACED, .name = mpi_needing(other), .found = named, .wanted = option)},
                      OUTCOME_PLAN);
    arguments_add(launch->arena, &launch->segments->options, option);
}

const char *mpi_option_for(struct launch *launch)
{
    if (named_mpi(launch))
        return NULL;

    /* Open MPI before 5 can fall back on PMI-2, and an MPI that is not installed here may be on the nodes. */
    const enum mpi_kind mpi = mpi_of_job(launch);
    if (mpi != MPI_MPICH && srun_can_load(launch, "--mpi=pmix"))
        return "--mpi=pmix";
    return mpi != MPI_NONE && srun_can_load(launch, "--mpi=pmi2") ? "--mpi=pmi2" : NULL;
}

void choose_mpi_option(struct launch *launch)
{
    const char *option = mpi_option_for(launch);

    if (option)
        arguments_add(launch->arena, &launch->added_options, option);
    else
        correct_mpi_option(launch);
}
