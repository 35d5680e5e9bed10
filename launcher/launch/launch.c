/*
 * Starts the coordinator, wraps the program in `comm-tune task`, and executes srun or mpirun. No process stays
 * in between, so signals, descriptors and the exit status pass through unchanged.
 */
#include "launcher/starter/starter.h"

#include "core/bind/undo_log.h"
#include "core/report/finding/print.h"
#include "core/runtime/text.h"
#include "core/spawn/session_env.h"
#include "core/spawn/spawn.h"
#include "core/util/os/file.h"
#include "launcher/commands.h"
#include "launcher/site.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Where sbatch and salloc leave the plugin's option for every srun inside. */
#define INHERITED_OPTION "SLURM_SPANK__SLURM_SPANK_OPTION_comm_tune_comm_tune"

const struct process_starter *const starters[] = {&srun_starter, &open_mpi_starter, NULL};

static const struct process_starter *find_starter(const char *path)
{
    char pattern[32];

    for (size_t i = 0; starters[i]; i++)
        for (const char *cursor = starters[i]->names; list_next(&cursor, " ", pattern, sizeof pattern);)
            if (fnmatch(pattern, path_name(path), 0) == 0)
                return starters[i];
    return NULL;
}

bool start_request(struct launch *launch, const struct arguments *tunes, struct error *error)
{
    struct arena *arena = launch->arena;
    const char *variable = getenv("COMM_TUNE"), *inherited = getenv(INHERITED_OPTION);
    struct layer *layers = NULL;
    size_t count = 0;

    /* Using the launcher enables comm-tune. A lone comma does that without naming a mode. */
    *ARENA_PUSH(arena, layers, count) = (struct layer){"COMM_TUNE", is_empty(variable) ? "," : variable};
    if (inherited)
        *ARENA_PUSH(arena, layers, count) = (struct layer){"--comm-tune", streq(inherited, "(null)") ? "" : inherited};
    /* The plugin's option works here too, whether or not srun has the plugin. */
    for (size_t i = 0; i < launch->segment_count; i++) {
        struct arguments *options = &launch->segments[i].options, kept = {0};

        for (size_t k = 0; k < options->count; k++) {
            const char *option = options->items[k], *equals = strchr(option, '=');

            if (streq(option, "--comm-tune") || starts_with(option, "--comm-tune="))
                *ARENA_PUSH(arena, layers, count) = (struct layer){"--comm-tune", equals ? equals + 1 : ""};
            else
                arguments_add(arena, &kept, option);
        }
        *options = kept;
    }
    for (size_t i = 0; i < tunes->count; i++)
        *ARENA_PUSH(arena, layers, count) = (struct layer){"--tune", tunes->items[i]};
    load_site_policy(&launch->policy, NULL);
    launch->request.starter = launch->starter->kind;
    string_copy(launch->request.starter_path, sizeof launch->request.starter_path, launch->starter_path);
    string_copy(launch->request.wrapper_path, sizeof launch->request.wrapper_path, launch->self);

    const struct arguments *first = &launch->segments[0].options;
    const char *partition =
        find_partition(arena, &launch->policy, first->items, launch->starter == &srun_starter ? first->count : 0);
    return policy_job_config(&launch->policy, partition, layers, count, &launch->request.job_config, error);
}

/* Every starter takes a lone colon as a separator. */
static const char *escaped(const struct launch *launch, const char *argument)
{
    const bool is_option = launch->starter->scans_all_arguments && (!*argument || *argument == '-');

    return is_option || streq(argument, ":") || *argument == ARGUMENT_ESCAPE
               ? arena_format(launch->arena, "%c%s", ARGUMENT_ESCAPE, argument)
               : argument;
}

static struct arguments final_command(const struct launch *launch, bool wrapped)
{
    struct arena *arena = launch->arena;
    struct arguments command = {0};

    arguments_add(arena, &command, launch->starter_path);
    for (const struct segment *segment = launch->segments; segment < launch->segments + launch->segment_count;
         segment++) {
        if (segment > launch->segments)
            arguments_add(arena, &command, ":");
        if (segment == launch->segments || launch->starter->options_per_segment)
            arguments_add_all(arena, &command, launch->added_options.items, launch->added_options.count);
        arguments_add_all(arena, &command, segment->options.items, segment->options.count);
        if (wrapped && launch->task_table) {
            arguments_add(arena, &command, launch->task_table);
            arguments_add_all(arena, &command, segment->program.items + 1, segment->program.count - 1);
            continue;
        }
        if (wrapped && segment->program.count > 0)
            ARGUMENTS_ADD(arena, &command, launch->self, "task");
        for (size_t i = 0; i < segment->program.count; i++)
            arguments_add(arena, &command,
                          wrapped ? escaped(launch, segment->program.items[i]) : segment->program.items[i]);
    }
    return command;
}

static int print_command(const struct launch *launch, const struct arguments *command)
{
    struct text line = text_new(launch->arena);

    for (size_t i = 0; i < launch->added_variables.count; i++)
        text_add(&line, "%s%s ", i ? "" : "env ", shell_quote(launch->arena, launch->added_variables.items[i]));
    for (size_t i = 0; i < command->count; i++)
        text_add(&line, "%s%c", shell_quote(launch->arena, command->items[i]), i + 1 < command->count ? ' ' : '\n');
    return print_result(line.string);
}

static int exec_starter(const struct launch *launch, bool wrapped)
{
    const struct arguments command = final_command(launch, wrapped);

    if (launch->dry_run)
        return print_command(launch, &command);
    for (size_t i = 0; i < launch->added_variables.count; i++)
        putenv(launch->added_variables.items[i]);
    execvp(command.items[0], command.items);
    return exit_error(EXIT_STOPPED, "execvp(%s) failed: %s", launch->starter_path, strerror(errno));
}

static int exec_unchanged(const struct launch *launch)
{
    setenv(SESSION_ENV_FLAGS, "launcher", 1); /* keeps the plugin off as well */
    return exec_starter(launch, false);
}

/* The coordinator detaches, and lives until srun or mpirun closes the socket to it. */
static bool start_coordinator(struct launch *launch, struct error *error)
{
    enum { HIGH_FD = 100, FORK_WAIT_MS = 1000 };
    struct child coordinator;

    if (!spawn_coordinator(launch->self, &launch->request, &coordinator, error))
        return false;
    fcntl(coordinator.link, F_DUPFD, HIGH_FD);
    child_finish(&coordinator, now_ms() + FORK_WAIT_MS, error);
    if (launch->starter->forwarded_prefix)
        copy_session_env(launch->arena, "", launch->starter->forwarded_prefix);
    return true;
}

static int launch_unchecked(const struct launch *launch, const char *cause)
{
    const struct fallback fallback = fallback_from_options(&launch->request.job_config.options);

    return report_unchecked(fallback, cause, &process_environment) ? exec_unchanged(launch) : EXIT_STOPPED;
}

static int launch_checked(struct launch *launch)
{
    const struct process_starter *starter = launch->starter;
    const struct options *options = &launch->request.job_config.options;
    const char *unwrappable = starter->find_unwrappable(launch);
    const char *only = launch->segments[0].options.count == 1 ? launch->segments[0].options.items[0] : "";
    struct strings hosts = {0};
    struct error error;

    if (unwrappable) {
        error_set(&error, "the launcher cannot wrap a program that is started with %.40s", unwrappable);
        return launch_unchecked(launch, error.text);
    }
    if (list_has("--help -h", " ", only) && !launch->dry_run)
        print_help(&launch_command);
    if (list_has("--version -V --help -h", " ", only))
        return exec_starter(launch, false);
    if (launch->segments[launch->segment_count - 1].program.count == 0)
        return usage_error("there is no program after the options of %s", launch->starter_path);
    if (!starter->prepare(launch, &error) || (starter->find_hosts && !starter->find_hosts(launch, &hosts, &error)))
        return exit_error(EXIT_STOPPED, "%s", error.text);
    if (starter->find_hosts && !check_hosts(launch, &hosts))
        return EXIT_STOPPED;
    if (starter->find_hosts && options->mode != MODE_OBSERVE)
        starter->set_daemon_network(launch, &hosts);
    launch->request.binding_options = starter->user_binding(launch);
    /* The starter's own binding ignores GPUs, and would hide from each task which CPUs the others have. */
    if (*starter->no_binding && options->mode != MODE_OBSERVE && !options->bind_none &&
        !launch->request.binding_options.binds_cpus)
        ARGUMENTS_ADD(launch->arena, &launch->added_options, starter->no_binding[0], starter->no_binding[1]);
    return launch->dry_run || start_coordinator(launch, &error) ? exec_starter(launch, true)
                                                                : launch_unchecked(launch, error.text);
}

const char *own_path(struct arena *arena)
{
    char path[PATH_MAX];

    return realpath("/proc/self/exe", path) ? arena_copy(arena, path) : "comm-tune";
}

static struct {
    struct arguments tunes;
    bool dry_run, version;
} choices;

static int run_launch(char **operands)
{
    static struct arena arena;
    static struct launch launch = {.arena = &arena, .request.header = REQUEST_HEADER(struct coordinator_request)};
    const char *path = *operands ? *operands : "";
    struct error error;
    char found[PATH_MAX];

    if (choices.version)
        return print_result("comm-tune " COMM_TUNE_VERSION "\n");
    if (!(launch.starter = find_starter(path)))
        return usage_error("expected srun, mpirun or another subcommand, not '%.60s'", path);
    launch.starter_path = path;
    launch.self = own_path(&arena);
    launch.dry_run = choices.dry_run;

    const struct arguments rest = arguments_of(operands + 1);
    if (!split_command(&launch, rest.items, rest.count, &error) || !start_request(&launch, &choices.tunes, &error))
        return usage_error("%s", error.text);
    if (!launch.dry_run && strchr(path, '/') && access(path, X_OK) != 0)
        return exit_error(EXIT_STOPPED, "cannot find %s: access failed: %s", path, strerror(errno));
    if (!launch.dry_run && !strchr(path, '/') && !find_in_path(getenv("PATH"), path, X_OK, found, sizeof found))
        return exit_error(EXIT_STOPPED, "cannot find %s in PATH", path);
    session_env_remove(&process_environment);
    undo_log_restore(&process_environment);
    if (launch.policy.broken)
        report_bad_config(launch.policy.cause.text, &launch.request.job_config.options, env_number("SLURM_JOB_ID", 0),
                          0);
    return launch.policy.broken || launch.request.job_config.options.mode == MODE_OFF ? exec_unchanged(&launch)
                                                                                      : launch_checked(&launch);
}

static const struct command_option launch_options[] = {
    {"tune", 0, "OPTION,...", "the job options below, as srun's --comm-tune and $COMM_TUNE take them",
     .list = &choices.tunes},
    {"dry-run", 0, NULL, "print the command instead of running it", .flag = &choices.dry_run},
    {"version", 0, NULL, "print the version", .flag = &choices.version},
    {0},
};

const struct subcommand launch_command = {
    .usage = "[OPTION]... srun|mpirun [ARGUMENT]... [--] PROGRAM [ARGUMENT]...",
    .summary = "Test the network between a job's nodes, set the MPI and NCCL variables, and bind each task.",
    .options = launch_options,
    .notes = "\nJob options:\n"
             "  on                   stop a job only if it is certain to fail (the default)\n"
             "  strict, repair       also stop it on a warning; or never stop it\n"
             "  observe, off         only report what would be done; or do nothing\n"
             "  verbose, debug       print the plan; or trace each phase on each node, with its time in ms\n"
             "  torch                set PyTorch's rank and rendezvous variables\n"
             "  net=NAME|CIDR        use this network\n"
             "  bind=auto|none       bind tasks near their GPU and NIC, or keep the binding of srun or mpirun\n"
             "  gpus=all|own         show each task all of the step's GPUs, or only its own\n"
             "  nics=all|own         give UCX all working ports, or only the task's nearest\n"
             "  profile=NAME         add a named set of variables\n"
             "  timeout=SECONDS      how long a probe may take\n"
             "  report=FILE          write the plan and the findings as JSON\n"
             "  ignore=FINDING       do not report this finding, or stop for it\n"
             "\nOther subcommands, each with its own --help:\n",
    .forwards_operands = true,
    .run = run_launch,
};
