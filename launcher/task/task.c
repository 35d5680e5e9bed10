/* `comm-tune task PROGRAM...`: does in each task what the plugin would, and then executes the program. */
#include "launcher/commands.h"

#include "core/bind/undo_log.h"
#include "core/inventory/program/program.h"
#include "core/rpc/auth.h"
#include "core/spawn/fork_agent.h"
#include "core/spawn/session_env.h"
#include "core/task/task.h"
#include "core/util/os/file.h"
#include "launcher/starter/starter.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const struct environment *const job = &process_environment;

uint32_t env_number(const char *name, uint32_t fallback)
{
    return (uint32_t)environment_number(job, name, UINT32_MAX, fallback);
}

void copy_session_env(struct arena *arena, const char *from, const char *to)
{
    struct arguments found = {0};

    for (char **entry = environ; *entry; entry++)
        if (starts_with(*entry, from) && starts_with(*entry + strlen(from), SESSION_ENV_PREFIX))
            arguments_add(arena, &found, *entry);
    for (size_t i = 0; i < found.count; i++) {
        putenv(arena_format(arena, "%s%s", to, found.items[i] + strlen(from)));
        if (*from)
            unsetenv(arena_format(arena, "%.*s", (int)strcspn(found.items[i], "="), found.items[i]));
    }
}

static struct task identify_task(void)
{
    const enum starter kind = session_has_flag(job, "mpirun") ? STARTER_MPIRUN : STARTER_SRUN;
    struct task task = {.local_size = 1};

    for (size_t i = 0; starters[i] && task.world_size == 0; i++)
        if (starters[i]->kind == kind)
            task = starters[i]->identify_task();
    return task;
}

/* Derived from the secret, so that no other user can take it first. */
static struct secret_text socket_name(void)
{
    const char *ranks = getenv("SLURM_GTIDS"); /* two components of a heterogeneous step may share a node */
    struct secret secret = {0};
    char node[256];

    own_node_name(node, sizeof node);
    secret_parse(getenv(SESSION_ENV_SECRET), &secret);
    secret = secret_derive(&secret, node, strlen(node));
    if (ranks && !session_has_flag(job, "mpirun"))
        secret = secret_derive(&secret, ranks, strlen(ranks));
    return secret_format(&secret);
}

static bool prepare(struct arena *arena, char *const *program)
{
    const bool under_mpirun = session_has_flag(job, "mpirun");
    const struct secret_text name = socket_name();

    return prepare_task(&(const struct task_setup){
        .task = identify_task(),
        .job = job,
        .program = program,
        .program_is_missing = !find_program(arena, job, program[0]),
        .job_id = env_number("SLURM_JOB_ID", 0),
        .step_id = under_mpirun ? 0 : env_number("SLURM_STEP_ID", 0),
        .port_offset = under_mpirun ? (uint32_t)getppid() : 0,
        .helper = own_path(arena),
        .socket_name = name.text,
    });
}

static int run_task(struct arena *arena, char **program)
{
    enum { EXIT_CANNOT_EXECUTE = 126, EXIT_NOT_FOUND = 127 };
    const char *daemon_setting = getenv(SESSION_ENV_DAEMON_SETTING);

    if (daemon_setting)
        unsetenv(arena_format(arena, "%.*s", (int)strcspn(daemon_setting, "="), daemon_setting));
    undo_log_restore(job);
    if (session_has_flag(job, "launcher") && !prepare(arena, program))
        return EXIT_STOPPED;

    const char *path = find_program(arena, job, program[0]);
    execvp(path ? path : program[0], program);
    return exit_error(errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE, "execvp(%s) failed: %s", program[0],
                      strerror(errno));
}

int task_main(char **arguments)
{
    static struct arena arena;
    const bool verbatim = streq(*arguments, "--");
    char **program = arguments + verbatim;

    if (!program[0])
        return usage_error("'task' is for the launcher's own use");
    for (size_t i = 0; !verbatim && program[i]; i++)
        program[i] += *program[i] == ARGUMENT_ESCAPE;
    for (size_t i = 0; starters[i]; i++)
        if (starters[i]->forwarded_prefix)
            copy_session_env(&arena, starters[i]->forwarded_prefix, "");
    return run_task(&arena, program);
}

int fork_agent_main(char **program)
{
    static const char *const variables[] = {FORK_AGENT_VARIABLES};
    static struct arena arena;
    static char path[PATH_MAX];

    if (!program[0])
        return usage_error("'" FORK_AGENT_SUBCOMMAND "' is for Open MPI's use");
    undo_log_restore(job);
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        unsetenv(variables[i]);
    /* mpirun's --path */
    if (!strchr(*program, '/') && find_in_path(getenv("OMPI_exec_path"), *program, X_OK, path, sizeof path))
        *program = path;
    /* MPI_Comm_spawn starts its ranks long after the session. */
    if (getenv("OMPI_PARENT_PORT"))
        session_env_remove(job);
    else if (!session_has_flag(job, "launcher"))
        fetch_session_env();
    return run_task(&arena, program);
}
