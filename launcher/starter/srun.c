/* Slurm's srun. */
#include "launcher/starter/starter.h"

#include "core/inventory/program/program.h"
#include "core/report/finding/print.h"
#include "core/runtime/text.h"
#include "core/slurm/conf.h"
#include "core/util/os/file.h"
#include "launcher/commands.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static bool has_option(const struct launch *launch, const char *name)
{
    for (size_t i = 0; i < launch->segment_count; i++)
        if (srun_option(launch->segments[i].options.items, launch->segments[i].options.count, name))
            return true;
    return false;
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
    const char *name = NULL;

    for (size_t i = 0; !name && i < launch->segment_count; i++)
        name = srun_option(launch->segments[i].options.items, launch->segments[i].options.count, "--mpi");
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
    const char *option = other == PMI_X ? "--mpi=pmix" : "--mpi=pmi2";

    if (launch->request.job_config.options.ignored[FINDING_WRONG_MPI] || !program_uses_mpi(&program) ||
        inspect_loading(launch->arena, &process_environment, last_command(launch), &program).pmis != other ||
        !srun_can_load(launch, option))
        return;
    if (has_option(launch, "--mpi"))
        print_finding(
            STDERR_FILENO,
            &(struct finding){FINDING_WRONG_MPI, SEVERITY_NOTE,
                              .summary = FACT(PMI_REPLACED, .name = other == PMI_X ? "Open MPI" : "MPICH or Intel MPI",
                                              .found = named, .wanted = option)},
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

/* A line is "RANKS PROGRAM ARGUMENT...". */
static void add_line(const struct launch *launch, struct text *table, const char *line, bool continues)
{
    const char *ranks = line + strspn(line, " \t");
    const char *program = ranks + strcspn(ranks, " \t\r");

    if (continues || *ranks == '#' || program[strspn(program, " \t\r")] == '\0')
        text_add(table, "%s\n", line);
    else
        text_add(table, "%.*s %s task --%s\n", (int)(program - line), line, shell_quote(launch->arena, launch->self),
                 program);
}

/* srun --multi-prog reads its programs from a file. It gets a copy in which each has the wrapper in front. */
bool wrap_task_table(struct launch *launch, const char *path, struct error *error)
{
    enum { MAX_TABLE = 1024 * 1024 };
    struct text table = text_new(launch->arena);
    char *text = read_file(path, MAX_TABLE, NULL, error);
    bool continues = false;

    if (!text)
        return FAIL(error, "cannot read the file of --multi-prog, %.300s: %.300s", path, error->text);
    for (char *rest = text; !is_empty(rest);) {
        const char *line = strsep(&rest, "\n");

        add_line(launch, &table, line, continues);
        continues = *line && line[strlen(line) - 1] == '\\';
    }
    free(text);

    const int fd = memfd_create("comm-tune-tasks", 0);
    launch->task_table = arena_format(launch->arena, "/proc/self/fd/%d", fd);
    return write_all(fd, table.string, table.length) ||
           FAIL(error, "cannot copy %.300s: memfd_create or write failed: %s", path, strerror(errno));
}

void read_srun_ports(struct launch *launch)
{
    port_range_parse(cluster_setting(launch, "SrunPortRange"), &launch->request.ports);
}

static const char *find_unwrappable(const struct launch *launch)
{
    if (launch->segment_count > 1 && has_option(launch, "--multi-prog"))
        return "--multi-prog";
    for (const struct segment *segment = launch->segments; segment < launch->segments + launch->segment_count;
         segment++)
        if (srun_binding_options(segment->options.items, segment->options.count, &process_environment).in_container)
            return "a container option";
    return has_option(launch, "--bcast") ? "--bcast" : NULL;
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
    const bool may_change = launch->request.job_config.options.mode != MODE_OBSERVE;
    const char *mpi = may_change ? mpi_option_for(launch) : NULL;

    read_srun_ports(launch);
    if (mpi)
        arguments_add(launch->arena, &launch->added_options, mpi);
    else if (may_change)
        correct_mpi_option(launch);
    /* squeue would show the wrapper's name. */
    if (!getenv("SLURM_JOB_ID") && !getenv("SLURM_JOB_NAME") && !has_option(launch, "--jobid") &&
        !has_option(launch, "--job-name"))
        arguments_add(launch->arena, &launch->added_options,
                      arena_format(launch->arena, "--job-name=%s", path_name(program)));
    return !has_option(launch, "--multi-prog") || wrap_task_table(launch, program, error);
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
