/* The mpirun of Open MPI 4.1 and 5. */
#include "launcher/starter/starter.h"

#include "core/inventory/program/program.h"
#include "core/libraries/library.h"
#include "core/runtime/text.h"
#include "core/util/os/file.h"
#include "launcher/commands.h"

#include <stdlib.h>
#include <string.h>

#define PARAMETER_OPTIONS "mca gmca omca gomca prtemca pmixmca gpmixmca"

static const char with_value[] =
    "am app bind-to c cartofile cf cpu-list cpu-set cpus-per-proc cpus-per-rank debugger default-hostfile display H "
    "hnp host hostfile launch-agent machinefile map-by max-restarts max-vm-size N n np npernode npersocket "
    "ompi-server output output-filename path personality ppr prefix preload-files rank-by rankfile report-events "
    "report-pid report-uri rf runtime-options stdin timeout tune wd wdir x xml-file xterm forward-signals "
    "stream-buffering with-ft";

static const char without_value[] =
    "allow-run-as-root bind-to-core bind-to-socket bycore bynode byslot continuous d debug debug-daemons debug-devel "
    "disable-recovery display-allocation display-devel-map display-map display-topo enable-recovery get-stack-traces "
    "h help leave-session-attached merge-stderr-to-stdout nolocal nooversubscribe noprefix novm oversubscribe pernode "
    "preload-binary q quiet report-bindings report-state-on-timeout s show-progress tag-output timestamp-output "
    "use-hwthread-cpus v V verbose version xml";

/* mpirun takes one dash or two. */
static const char *bare(const char *option)
{
    return option + strspn(option, "-");
}

static int count_values(const char *option)
{
    if (list_has(PARAMETER_OPTIONS, " ", bare(option)))
        return 2;
    if (list_has(with_value, " ", bare(option)))
        return 1;
    return strchr(option, '=') || list_has(without_value, " ", bare(option)) ? 0 : UNKNOWN_OPTION;
}

/* The argument that gives one of the options, after `skip` earlier matches. */
static char *const *find_option(const struct launch *launch, const char *names, size_t skip)
{
    char name[64];

    for (const struct segment *segment = launch->segments; segment < launch->segments + launch->segment_count;
         segment++) {
        for (size_t i = 0; i < segment->options.count; i++) {
            char *const *option = &segment->options.items[i];
            const char *cursor = bare(*option);

            if (!*option || **option != '-')
                continue;
            if (list_next(&cursor, "=", name, sizeof name) && list_has(names, " ", name) && skip-- == 0)
                return option;
            i += (size_t)LARGER(count_values(*option), 0);
        }
    }
    return NULL;
}

/* An option's value, "" where it has none, or NULL. */
static const char *mpirun_option(const struct launch *launch, const char *names, size_t skip)
{
    char *const *option = find_option(launch, names, skip);

    if (!option)
        return NULL;
    return strchr(*option, '=') ? strchr(*option, '=') + 1 : count_values(*option) > 0 && option[1] ? option[1] : "";
}

/* An MCA parameter from the command line, the environment or a file, in that order; or NULL. */
static const char *mpirun_parameter(const struct launch *launch, const char *names)
{
    char *const *option = NULL;
    char name[64];

    for (size_t i = 0; (option = find_option(launch, PARAMETER_OPTIONS, i)); i++)
        if (count_values(*option) == 2 && list_has(names, " ", option[1]))
            return option[2];
    while (list_next(&names, " ", name, sizeof name)) {
        const char *value = getenv(arena_format(launch->arena, "OMPI_MCA_%s", name));

        if (value || (value = getenv(arena_format(launch->arena, "PRTE_MCA_%s", name))) ||
            (value = inventory_value(&launch->settings, arena_format(launch->arena, "OMPI_MCA_%s", name))))
            return value;
    }
    return NULL;
}

static struct binding_options user_binding(const struct launch *launch)
{
    const char *mapping = mpirun_option(launch, "map-by", 0);

    if (!mapping)
        mapping = mpirun_parameter(launch, "rmaps_base_mapping_policy rmaps_default_mapping_policy");
    /* ":oversubscribe" alone only qualifies the default mapping. */
    const bool binds = (mapping && *mapping != ':') ||
                       mpirun_option(launch,
                                     "bind-to rankfile rf cpu-list cpu-set cpus-per-proc cpus-per-rank bind-to-core "
                                     "bind-to-socket bycore npersocket ppr",
                                     0) ||
                       mpirun_parameter(launch, "hwloc_base_binding_policy hwloc_default_binding_policy");
    return (struct binding_options){.binds_cpus = binds};
}

static bool is_before_version_5(const struct launch *launch)
{
    const char *path = find_program(launch->arena, &process_environment, launch->starter_path);
    char real[PATH_MAX];

    return path && realpath(path, real) && starts_with(path_name(real), "orterun");
}

/* The daemons start before any probe can run, and would try every interface in turn. */
static void set_daemon_network(struct launch *launch, const struct strings *hosts)
{
    const bool is_set = mpirun_parameter(
        launch, "oob_tcp_if_include oob_tcp_if_exclude prte_if_include prte_if_exclude if_include if_exclude");
    const struct daemon_network network = is_set ? (struct daemon_network){0} : daemon_network(launch->arena, hosts);

    /* Open MPI 5's runtime can fail to match a range, and the right interface's name may differ between nodes. */
    if (network.range && is_before_version_5(launch))
        arguments_add(launch->arena, &launch->added_variables,
                      arena_format(launch->arena, "OMPI_MCA_oob_tcp_if_include=%s", network.range));
    else if (!is_empty(network.others))
        arguments_add(launch->arena, &launch->added_variables,
                      arena_format(launch->arena, "PRTE_MCA_prte_if_exclude=%s", network.others));
}

static bool find_hosts(struct launch *launch, struct strings *hosts, struct error *error)
{
    enum { MAX_HOST_FILE = 16 * 1024 * 1024 };
    const char *allocation = getenv("SLURM_JOB_ID") ? getenv("SLURM_JOB_NODELIST") : NULL, *value = NULL;
    struct strings nodes = {0};

    for (size_t i = 0; (value = mpirun_option(launch, "H host", i)); i++)
        add_hosts(launch->arena, hosts, value, ",");
    /* With both, the list selects among the file's hosts. */
    if (mpirun_option(launch, "H host", 0))
        return true;
    for (size_t i = 0; (value = mpirun_option(launch, "hostfile machinefile default-hostfile", i)); i++) {
        char *text = read_file(value, MAX_HOST_FILE, NULL, error);

        if (!text)
            return FAIL(error, "cannot read the host file %.300s: %.300s", value, error->text);
        add_hosts(launch->arena, hosts, text, "\n");
        free(text);
    }
    if (hosts->count == 0 && allocation && hostlist_expand(launch->arena, allocation, &nodes, error))
        for (size_t i = 0; i < nodes.count; i++)
            add_hosts(launch->arena, hosts, nodes.items[i], ",");
    return true;
}

/* A colon starts the alternatives in Open MPI's "ssh : rsh". */
static void add_fields(struct arena *arena, struct arguments *command, const char *text)
{
    for (char field[1024]; list_next(&text, " \t", field, sizeof field) && !streq(field, ":");)
        arguments_add(arena, command, arena_copy(arena, field));
}

static struct arguments remote_shell(const struct launch *launch)
{
    struct arguments command = {0};

    if (getenv("SLURM_JOB_ID") && getenv("SLURM_JOB_NODELIST") && list_allows(mpirun_parameter(launch, "plm"), "slurm"))
        return command;
    add_fields(launch->arena, &command, mpirun_parameter(launch, "plm_rsh_agent plm_ssh_agent orte_rsh_agent"));
    if (command.count == 0)
        arguments_add(launch->arena, &command, "ssh");
    add_fields(launch->arena, &command, mpirun_parameter(launch, "plm_rsh_args plm_ssh_args"));
    return command;
}

static const char *find_unwrappable(const struct launch *launch)
{
    char *const *option = find_option(launch, "app preload-binary s path", 0);

    return option ? *option : NULL;
}

static bool prepare(struct launch *launch, struct error *ignored)
{
    inventory_read_settings(launch->arena, &launch->settings, &process_environment, ignored);
    return true;
}

/* Under Slurm, the ranks inherit their daemon's SLURM_PROCID, so that cannot be used. */
static struct task identify_task(void)
{
    return (struct task){.rank = env_number("OMPI_COMM_WORLD_RANK", 0),
                         .world_size = env_number("OMPI_COMM_WORLD_SIZE", 0),
                         .local_rank = env_number("OMPI_COMM_WORLD_LOCAL_RANK", 0),
                         .local_size = LARGER(env_number("OMPI_COMM_WORLD_LOCAL_SIZE", 1), 1)};
}

const struct process_starter open_mpi_starter = {
    .kind = STARTER_MPIRUN,
    .names = "mpirun* mpiexec* orterun prterun",
    .count_values = count_values,
    .scans_all_arguments = true,
    .find_unwrappable = find_unwrappable,
    .prepare = prepare,
    .user_binding = user_binding,
    .no_binding = {"--bind-to", "none"},
    .find_hosts = find_hosts,
    .remote_shell = remote_shell,
    .set_daemon_network = set_daemon_network,
    .forwarded_prefix = "OMPI_", /* and it keeps them off ssh's command line */
    .identify_task = identify_task,
};
