/* `comm-tune task PROGRAM...`: does in each task what the plugin would, and then executes the program. */
#include "launcher/commands.h"

#include "core/bind/undo_log.h"
#include "core/inventory/program.h"
#include "core/report/finding/print.h"
#include "core/spawn/session_env.h"
#include "core/spawn/spawn.h"
#include "core/util/string.h"
#include "launcher/starter/starter.h"
#include "launcher/task/local_tasks.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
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

static void run_first_task(struct arena *arena, struct local_tasks *local_tasks, char *const *program,
                           struct node_plan *plan)
{
    const bool under_mpirun = session_has_flag(job, "mpirun");
    struct agent_request request = {
        .header = REQUEST_HEADER(struct agent_request),
        .job_id = env_number("SLURM_JOB_ID", 0),
        .step_id = under_mpirun ? 0 : env_number("SLURM_STEP_ID", 0),
        .port_offset = under_mpirun ? (uint32_t)getppid() : 0,
        .first_rank = local_tasks->task->rank,
        .world_size = local_tasks->task->world_size,
        .is_check = session_has_flag(job, "check"),
    };
    struct rlimit files;

    string_copy(request.node, sizeof request.node, local_tasks->node);
    describe_program(program, &request);
    request.program_is_missing = !find_program(arena, job, program[0]);
    getrlimit(RLIMIT_NOFILE, &files);
    raise_open_file_limit();
    if (gather_tasks(arena, local_tasks, &request.share))
        run_agent(own_path(arena), &request, job, plan);
    else
        string_append(plan->failure, sizeof plan->failure, "not every task on %s was started through comm-tune",
                      request.node);
    send_plan(local_tasks, plan);
    setrlimit(RLIMIT_NOFILE, &files);
}

static bool apply_plan(struct arena *arena, char *const *program)
{
    const struct task task = identify_task();
    const struct fallback fallback = fallback_from_session_env(job);
    struct node_plan *plan = must_have(calloc(1, sizeof *plan));
    char node[256];

    own_node_name(node, sizeof node);
    struct local_tasks local_tasks = {&task, node};
    if (task.world_size == 0)
        string_copy(plan->failure, sizeof plan->failure, "this mpirun is not Open MPI's");
    else if (task.local_rank == 0)
        run_first_task(arena, &local_tasks, program, plan);
    else
        receive_plan(&local_tasks, plan);
    session_env_remove(job);

    const bool starts = plan->outcome == OUTCOME_UNKNOWN && task.rank == 0
                            ? report_unchecked(fallback, plan->failure, job)
                            : apply(plan, fallback, &task, job);
    free(plan);
    return starts;
}

int task_main(char **arguments)
{
    enum { EXIT_CANNOT_EXECUTE = 126, EXIT_NOT_FOUND = 127 };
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
    undo_log_restore(job);
    if (session_env_is_set(job) && !apply_plan(&arena, program))
        return EXIT_STOPPED;

    const char *path = find_program(&arena, job, program[0]);
    execvp(path ? path : program[0], program);
    return exit_error(errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE, "execvp(%s) failed: %s", program[0],
                      strerror(errno));
}
