/*
 * Starts the coordinator, wraps the program in `comm-tune task`, and becomes srun or mpirun. With no process left in
 * between, signals, descriptors and the exit status are theirs.
 */
#include "launcher/launch/launch.h"

#include "core/bind/undo_log.h"
#include "core/report/finding/unchecked.h"
#include "core/runtime/text.h"
#include "core/spawn/session_env.h"
#include "core/spawn/spawn.h"
#include "core/util/clock.h"
#include "core/util/message.h"
#include "core/util/os/file.h"
#include "core/util/string.h"
#include "launcher/commands.h"
#include "launcher/site.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Where sbatch and salloc leave the plugin's option for every srun inside. */
#define INHERITED_OPTION "SLURM_SPANK__SLURM_SPANK_OPTION_comm_tune_comm_tune"

static const struct dialect *dialect_of(const char *starter)
{
    const char *name = path_name(starter);

    if (starts_with(name, "mpirun") || starts_with(name, "mpiexec") || streq(name, "orterun") || streq(name, "prterun"))
        return &mpirun_dialect;
    return starts_with(name, "srun") || streq(name, "yhrun") || streq(name, "dsrun") ? &srun_dialect : NULL;
}

bool is_starter(const char *name)
{
    return dialect_of(name) != NULL;
}

struct layers {
    struct layer *items;
    size_t count;
};

static void add_layer(struct arena *arena, struct layers *layers, const char *source, const char *words)
{
    *ARENA_PUSH(arena, layers->items, layers->count) = (struct layer){source, words};
}

/* A line that has the plugin's option works behind the launcher too, with or without the plugin. */
static void take_plugin_option(struct arena *arena, struct arguments *options, struct layers *layers)
{
    size_t kept = 0;

    for (size_t i = 0; i < options->count; i++) {
        const char *option = options->items[i];

        if (streq(option, "--comm-tune") || starts_with(option, "--comm-tune="))
            add_layer(arena, layers, "--comm-tune", strchr(option, '=') ? strchr(option, '=') + 1 : "");
        else
            options->items[kept++] = options->items[i];
    }
    options->count = kept;
}

bool resolve_job_config(struct launch *launch, const struct arguments *tunes, struct error *error)
{
    struct arena *arena = launch->arena;
    const struct arguments *options = &launch->segments[0].options;
    const char *variable = getenv("COMM_TUNE"), *inherited = getenv(INHERITED_OPTION);
    struct layers layers = {0};

    /* To use the launcher is to ask. A lone comma does so without naming a mode. */
    add_layer(arena, &layers, "COMM_TUNE", is_empty(variable) ? "," : variable);
    if (inherited)
        add_layer(arena, &layers, "--comm-tune", streq(inherited, "(null)") ? "" : inherited);
    for (size_t i = 0; i < launch->segment_count; i++)
        take_plugin_option(arena, &launch->segments[i].options, &layers);
    for (size_t i = 0; i < tunes->count; i++)
        add_layer(arena, &layers, "--tune", tunes->items[i]);
    load_site_policy(&launch->policy, NULL);

    const char *partition = find_partition(arena, &launch->policy, options->items,
                                           launch->dialect->kind == STARTER_SRUN ? options->count : 0);
    return policy_job_config(&launch->policy, partition, layers.items, layers.count, &launch->request.job_config,
                             error);
}

static const char *find_unwrappable(const struct launch *launch)
{
    char name[64];

    for (const struct segment *segment = launch->segments; segment < launch->segments + launch->segment_count;
         segment++) {
        for (size_t i = 0; i < segment->options.count; i++) {
            const char *option = segment->options.items[i], *cursor = option;

            if (*option == '-' && !(launch->segment_count == 1 && streq(option, "--multi-prog")) &&
                list_next(&cursor, "=", name, sizeof name) &&
                list_has(launch->dialect->unwrappable, " ", name + strspn(name, "-")))
                return option;
        }
    }
    return NULL;
}

/* Both take a lone colon for their own, and mpirun looks for its parameters even behind the program. */
static const char *escaped(const struct launch *launch, const char *argument)
{
    const bool mpiruns = launch->dialect->kind == STARTER_MPIRUN && (!*argument || *argument == '-');

    return mpiruns || streq(argument, ":") || *argument == ARGUMENT_ESCAPE
               ? arena_format(launch->arena, "%c%s", ARGUMENT_ESCAPE, argument)
               : argument;
}

static struct arguments final_command(const struct launch *launch, bool wrapped)
{
    struct arena *arena = launch->arena;
    struct arguments command = {0};

    arguments_add(arena, &command, launch->starter);
    for (const struct segment *segment = launch->segments; segment < launch->segments + launch->segment_count;
         segment++) {
        if (segment > launch->segments)
            arguments_add(arena, &command, ":");
        if (segment == launch->segments || launch->dialect->kind == STARTER_SRUN)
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

static int become(const struct launch *launch, bool wrapped)
{
    const struct arguments command = final_command(launch, wrapped);

    if (launch->dry_run)
        return print_command(launch, &command);
    for (size_t i = 0; i < launch->added_variables.count; i++)
        putenv(launch->added_variables.items[i]);
    execvp(command.items[0], command.items);
    say("error", "cannot run %s: %s", launch->starter, strerror(errno));
    return EXIT_STOPPED;
}

static int exec_unchanged(const struct launch *launch)
{
    setenv(SESSION_ENV_FLAGS, "launcher", 1); /* keeps the plugin off as well */
    return become(launch, false);
}

static void hand_session_env_to_mpirun(struct arena *arena)
{
    struct arguments copies = {0};

    for (char **entry = environ; *entry; entry++)
        if (starts_with(*entry, SESSION_ENV_PREFIX))
            arguments_add(arena, &copies, arena_format(arena, MPIRUN_CARRIER "%s", *entry));
    for (size_t i = 0; i < copies.count; i++)
        putenv(copies.items[i]);
}

/* The coordinator forks itself off, and lives for as long as srun or mpirun holds the link. */
static bool start_coordinator(struct launch *launch, struct error *error)
{
    enum { OUT_OF_THE_WAY_FD = 100, FORK_WAIT_MS = 1000 };
    struct child coordinator;

    string_copy(launch->request.starter_path, sizeof launch->request.starter_path, launch->starter);
    string_copy(launch->request.wrapper_path, sizeof launch->request.wrapper_path, launch->self);
    if (!spawn_coordinator(launch->self, &launch->request, &coordinator, error))
        return false;
    fcntl(coordinator.link, F_DUPFD, OUT_OF_THE_WAY_FD);
    child_finish(&coordinator, now_ms() + FORK_WAIT_MS, error);
    if (launch->dialect->kind == STARTER_MPIRUN)
        hand_session_env_to_mpirun(launch->arena);
    return true;
}

static int launch_checked(struct launch *launch)
{
    const struct fallback fallback = fallback_from_options(&launch->request.job_config.options);
    const char *unwrappable = find_unwrappable(launch);
    struct error error;

    if (unwrappable) {
        error_set(&error, "the launcher cannot wrap a program that is started with %.40s", unwrappable);
        return report_unchecked(fallback, error.text, &process_environment) ? exec_unchanged(launch) : EXIT_STOPPED;
    }
    if (launch->segments[0].options.count == 1 &&
        list_has("--version -V --help -h", " ", launch->segments[0].options.items[0]))
        return become(launch, false);
    if (launch->segments[launch->segment_count - 1].program.count == 0)
        return usage_error("there is no program behind the options of %s", launch->starter);

    const int status = launch->dialect->prepare(launch);
    if (status != 0)
        return status;
    if (launch->dry_run || start_coordinator(launch, &error))
        return become(launch, true);
    return report_unchecked(fallback, error.text, &process_environment) ? exec_unchanged(launch) : EXIT_STOPPED;
}

const char *own_path(struct arena *arena)
{
    char path[PATH_MAX];

    return realpath("/proc/self/exe", path) ? arena_copy(arena, path) : "comm-tune";
}

int command_launch(int argc, char **argv)
{
    static struct arena arena;
    static struct launch launch = {.arena = &arena, .request.header = REQUEST_HEADER(struct coordinator_request)};
    struct arguments tunes = {0};
    struct error error;
    char found[PATH_MAX];
    int at = 0;

    for (; at < argc && *argv[at] == '-'; at++) {
        if (starts_with(argv[at], "--tune="))
            arguments_add(&arena, &tunes, argv[at] + strlen("--tune="));
        else if (streq(argv[at], "--tune") && at + 1 < argc)
            arguments_add(&arena, &tunes, argv[++at]);
        else if (streq(argv[at], "--dry-run"))
            launch.dry_run = true;
        else
            return usage_error("unknown option '%.60s'. The options are: --tune=WORD,..., --dry-run", argv[at]);
    }
    if (at == argc || !(launch.dialect = dialect_of(argv[at])))
        return usage_error(
            "srun or mpirun must follow, not '%.60s'; other commands take their options behind their name",
            at < argc ? argv[at] : "");
    launch.starter = argv[at];
    launch.self = own_path(&arena);
    launch.request.starter = launch.dialect->kind;
    if (!split_command(&launch, argv + at + 1, (size_t)(argc - at - 1), &error) ||
        !resolve_job_config(&launch, &tunes, &error))
        return usage_error("%s", error.text);
    if (!launch.dry_run &&
        (strchr(launch.starter, '/') ? access(launch.starter, X_OK) != 0
                                     : !find_in_path(getenv("PATH"), launch.starter, X_OK, found, sizeof found))) {
        say("error", "cannot find %s%s", launch.starter, strchr(launch.starter, '/') ? "" : " in PATH");
        return EXIT_STOPPED;
    }

    session_env_remove(&process_environment);
    undo_log_restore(&process_environment);
    if (launch.policy.broken)
        policy_report_broken(&launch.policy, &launch.request.job_config.options,
                             (uint32_t)environment_number(&process_environment, "SLURM_JOB_ID", UINT32_MAX, 0), 0);
    return launch.policy.broken || launch.request.job_config.options.mode == MODE_OFF ? exec_unchanged(&launch)
                                                                                      : launch_checked(&launch);
}
