/* `comm-tune describe PID`: tells the plugin, in session variables, what a running mpirun was asked to do. */
#include "launcher/starter/starter.h"

#include "core/runtime/text.h"
#include "core/spawn/session_env.h"
#include "core/spawn/spawn.h"
#include "core/util/os/file.h"
#include "launcher/commands.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct arguments read_vector(struct arena *arena, const char *pid, const char *name)
{
    enum { MAX_SIZE = 16 * 1024 * 1024 };
    struct arguments vector = {0};
    struct error ignored;
    size_t size = 0;
    char *bytes = read_file(arena_format(arena, "/proc/%s/%s", pid, name), MAX_SIZE, &size, &ignored);

    for (size_t at = 0; bytes && at < size; at += strlen(bytes + at) + 1)
        arguments_add(arena, &vector, arena_copy(arena, bytes + at));
    free(bytes);
    return vector;
}

/* Arguments past the limit are left out, as for any program. Without the program, nothing is known about it. */
static void describe_ranks(const struct launch *launch, struct text *answer)
{
    const struct arguments command = launch->starter->rank_command(launch);

    text_add(answer, SESSION_ENV_COMMAND "=");
    for (size_t i = 0; i < command.count && answer->length + strlen(command.items[i]) + 3 < MAX_SESSION_ENV_SIZE; i++)
        text_add(answer, "%s%s", i ? COMMAND_SEPARATOR : "", command.items[i]);
}

static void describe_daemon_network(struct launch *launch, struct text *answer)
{
    struct strings hosts = {0};
    struct error ignored;

    if (launch->starter->prepare(launch, &ignored) && launch->starter->find_hosts(launch, &hosts, &ignored))
        launch->starter->set_daemon_network(launch, &hosts);
    if (launch->added_variables.count > 0)
        text_add(answer, SESSION_ENV_DAEMON_SETTING "=%s", launch->added_variables.items[0]);
}

int describe_main(char **arguments)
{
    static struct arena arena;
    static struct launch launch = {.arena = &arena, .is_running = true};
    struct text answer = text_new(&arena);
    struct error error;
    char path[PATH_MAX];
    uint64_t pid = 0;

    if (!*arguments || !parse_number(*arguments, INT32_MAX, &pid))
        return usage_error("'describe' is for the plugin's own use");
    const struct arguments line = read_vector(&arena, *arguments, "cmdline");
    const struct arguments variables = read_vector(&arena, *arguments, "environ");

    if (line.count == 0 || variables.count == 0 || !realpath(arena_format(&arena, "/proc/%s/exe", *arguments), path))
        return EXIT_FAILED;
    environ = variables.items; /* Open MPI 5 keeps its own parameters from srun */
    launch.self = own_path(&arena);
    launch.starter_path = arena_copy(&arena, path);
    launch.starter = identify_starter(&launch);
    if (!launch.starter || !launch.starter->find_hosts ||
        !split_command(&launch, line.items + 1, line.count - 1, &error))
        return EXIT_FAILED;
    if (launch.starter->rank_command)
        describe_ranks(&launch, &answer);
    else if (launch.starter->set_daemon_network && !launch.unclear_option)
        describe_daemon_network(&launch, &answer);
    text_add(&answer, "%c", '\0');
    return write_all(CHILD_PARENT_FD, answer.string, answer.length + 1) ? 0 : EXIT_FAILED;
}
