/* `comm-tune task PROGRAM...`: wraps each task of a launch, does there what the plugin would, and becomes the program.
 */
#include "launcher/commands.h"

#include "core/bind/apply.h"
#include "core/bind/undo_log.h"
#include "core/inventory/program.h"
#include "core/report/finding/unchecked.h"
#include "core/spawn/session_env.h"
#include "core/spawn/spawn.h"
#include "core/util/message.h"
#include "core/util/string.h"
#include "launcher/launch/launch.h"
#include "launcher/task/local_tasks.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static const struct environment *const job = &process_environment;

static uint32_t number(const char *name, uint32_t fallback)
{
    return (uint32_t)environment_number(job, name, UINT32_MAX, fallback);
}

static void take_session_env_from_mpirun(struct arena *arena)
{
    struct arguments carried = {0};

    for (char **entry = environ; *entry; entry++)
        if (starts_with(*entry, MPIRUN_CARRIER SESSION_ENV_PREFIX))
            arguments_add(arena, &carried, arena_copy(arena, *entry));
    for (size_t i = 0; i < carried.count; i++) {
        char *value = carried.items[i];
        const char *name = strsep(&value, "=");

        unsetenv(name);
        environment_set(job, name + strlen(MPIRUN_CARRIER), value);
    }
}

/* Under Slurm, mpirun's ranks inherit their daemon's SLURM_PROCID. */
static struct task identify_task(bool under_mpirun)
{
    struct task task = {number("SLURM_PROCID", 0), number("SLURM_NTASKS", 1), number("SLURM_LOCALID", 0),
                        own_local_tasks()};

    if (under_mpirun)
        return (struct task){number("OMPI_COMM_WORLD_RANK", 0), number("OMPI_COMM_WORLD_SIZE", 0),
                             number("OMPI_COMM_WORLD_LOCAL_RANK", 0),
                             LARGER(number("OMPI_COMM_WORLD_LOCAL_SIZE", 1), 1)};
    /* --preserve-env leaves SLURM_NTASKS the job's, and only that one counts all the parts of a heterogeneous step. */
    if (!getenv("SLURM_HET_SIZE"))
        task.world_size = number("SLURM_STEP_NUM_TASKS", task.world_size);
    return task;
}

static void lead_node(struct arena *arena, struct local_tasks *local_tasks, char *const *program,
                      struct node_plan *plan)
{
    const bool under_mpirun = session_has_flag(job, "mpirun");
    struct agent_request request = {
        .header = REQUEST_HEADER(struct agent_request),
        .job_id = number("SLURM_JOB_ID", 0),
        .step_id = under_mpirun ? 0 : number("SLURM_STEP_ID", 0),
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
    hand_out_plan(local_tasks, plan);
    setrlimit(RLIMIT_NOFILE, &files);
}

static bool take_part(struct arena *arena, char *const *program)
{
    const struct task task = identify_task(session_has_flag(job, "mpirun"));
    const struct fallback fallback = fallback_from_session_env(job);
    struct node_plan *plan = must_have(calloc(1, sizeof *plan));
    char node[256];

    own_node_name(node, sizeof node);
    struct local_tasks local_tasks = {&task, node};
    if (task.world_size == 0)
        string_copy(plan->failure, sizeof plan->failure, "this mpirun is not Open MPI's");
    else if (task.local_rank == 0)
        lead_node(arena, &local_tasks, program, plan);
    else
        fetch_plan(&local_tasks, plan);
    session_env_remove(job);

    const bool starts = plan->outcome == OUTCOME_UNKNOWN && task.rank == 0
                            ? report_unchecked(fallback, plan->failure, job)
                            : apply(plan, fallback, &task, job);
    free(plan);
    return starts;
}

int command_task(int argc, char **argv)
{
    enum { EXIT_CANNOT_EXECUTE = 126, EXIT_NOT_FOUND = 127 };
    static struct arena arena;
    const bool verbatim = argc > 1 && streq(argv[1], "--");
    char **program = argv + 1 + verbatim;

    if (!program[0])
        return usage_error("'task' is for the launcher's own use");
    for (int i = 1; !verbatim && i < argc; i++)
        argv[i] += *argv[i] == ARGUMENT_ESCAPE;
    take_session_env_from_mpirun(&arena);
    undo_log_restore(job);

    if (session_env_is_set(job) && !take_part(&arena, program))
        return EXIT_STOPPED;

    const char *path = find_program(&arena, job, program[0]);
    execvp(path ? path : program[0], program);
    const int cause = errno;
    say("error", "cannot run %s: %s", program[0], strerror(cause));
    return cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE;
}
