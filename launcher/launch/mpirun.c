/* What `comm-tune mpirun` knows about the mpirun of Open MPI 4.1 and 5. */
#include "launcher/launch/launch.h"

#include "core/inventory/inventory.h"
#include "core/inventory/program.h"
#include "core/report/finding/log.h"
#include "core/util/message.h"
#include "core/util/string.h"

#include <stdlib.h>
#include <string.h>

#define PARAMETER_OPTIONS "mca gmca omca gomca prtemca pmixmca gpmixmca"

static const char with_value[] =
    "am app bind-to c cartofile cf cpu-list cpu-set cpus-per-proc cpus-per-rank debugger default-hostfile display H "
    "hnp host "
    "hostfile launch-agent machinefile map-by max-restarts max-vm-size N n np npernode npersocket ompi-server output "
    "output-filename path personality ppr prefix preload-files rank-by rankfile report-events report-pid report-uri rf "
    "runtime-options stdin timeout tune wd wdir x xml-file xterm forward-signals stream-buffering with-ft";

static const char without_value[] =
    "allow-run-as-root bind-to-core bind-to-socket bycore bynode byslot continuous d debug debug-daemons debug-devel "
    "disable-recovery display-allocation display-devel-map display-map display-topo enable-recovery get-stack-traces h "
    "help "
    "leave-session-attached merge-stderr-to-stdout nolocal nooversubscribe noprefix novm oversubscribe pernode "
    "preload-binary q quiet report-bindings report-state-on-timeout s show-progress tag-output timestamp-output "
    "use-hwthread-cpus v V verbose version xml";

/* One dash does as well as two. */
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

/* The place of the option's own word, passing over the first `skip` matches. */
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

const char *mpirun_option(const struct launch *launch, const char *names, size_t skip)
{
    char *const *option = find_option(launch, names, skip);

    if (!option)
        return NULL;
    return strchr(*option, '=') ? strchr(*option, '=') + 1 : count_values(*option) > 0 && option[1] ? option[1] : "";
}

const char *mpirun_parameter(const struct launch *launch, const char *names)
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

static bool user_binds(const struct launch *launch)
{
    const char *mapping = mpirun_option(launch, "map-by", 0);

    if (!mapping)
        mapping = mpirun_parameter(launch, "rmaps_base_mapping_policy rmaps_default_mapping_policy");
    /* ":oversubscribe" alone only qualifies the default mapping. */
    return (mapping && *mapping != ':') ||
           mpirun_option(launch,
                         "bind-to rankfile rf cpu-list cpu-set cpus-per-proc cpus-per-rank bind-to-core "
                         "bind-to-socket bycore npersocket ppr",
                         0) ||
           mpirun_parameter(launch, "hwloc_base_binding_policy hwloc_default_binding_policy");
}

static bool is_before_version_5(const struct launch *launch)
{
    const char *path = find_program(launch->arena, &process_environment, launch->starter);
    char real[PATH_MAX];

    return path && realpath(path, real) && starts_with(path_name(real), "orterun");
}

/* The daemons start before any probe can run, and would try every interface in turn. */
static void set_daemon_network(struct launch *launch, const struct mpirun_hosts *hosts)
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

/* There is no coordinator yet to do this. Returns whether the job may start. */
static bool report_unusable_hosts(const struct options *options, const char *cause)
{
    const enum severity severity = options_severity(options, FINDING_HOST_UNUSABLE);
    const bool stops = mode_stops_on(options->mode, severity);

    if (!options->unlogged)
        log_launch(
            &(const struct log_entry){(uint32_t)environment_number(&process_environment, "SLURM_JOB_ID", UINT32_MAX, 0),
                                      0, stops ? "stop" : "plan", FINDING_HOST_UNUSABLE, severity, .message = cause});
    if (severity > SEVERITY_INFO)
        say(stops ? "error" : "warning", "%s%s [%s]", cause, stops ? ", so the job was not started" : "",
            finding_name(FINDING_HOST_UNUSABLE));
    return !stops;
}

static int prepare(struct launch *launch)
{
    const struct options *options = &launch->request.job_config.options;
    struct mpirun_hosts hosts = {0};
    struct error error;

    inventory_read_settings(launch->arena, &launch->settings, &process_environment, &error);

    if (!find_hosts(launch, &hosts, &error)) {
        say("error", "%s", error.text);
        return EXIT_STOPPED;
    }
    if (!launch->dry_run && !options->ignored[FINDING_HOST_UNUSABLE] && !check_hosts(launch, &hosts, &error) &&
        !report_unusable_hosts(options, error.text))
        return EXIT_STOPPED;
    launch->request.binding_options.binds_cpus = user_binds(launch);
    if (options->mode == MODE_OBSERVE)
        return 0;
    set_daemon_network(launch, &hosts);
    /* mpirun's own binding knows nothing of GPUs, and would hide from each rank which CPUs the others have. */
    if (!launch->request.binding_options.binds_cpus && !options->bind_none)
        ARGUMENTS_ADD(launch->arena, &launch->added_options, "--bind-to", "none");
    return 0;
}

const struct dialect mpirun_dialect = {STARTER_MPIRUN, count_values, "app preload-binary s path", prepare};
