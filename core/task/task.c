#include "core/task/task.h"

#include "core/report/finding/print.h"
#include "core/spawn/failure_report.h"
#include "core/spawn/session_env.h"
#include "core/spawn/spawn.h"
#include "core/task/agent_process.h"
#include "core/task/local_tasks.h"
#include "core/task/torch_fallback.h"
#include "core/util/clock.h"
#include "core/util/net/socket.h"
#include "core/util/string.h"

#include <string.h>
#include <sys/resource.h>

static struct agent_process agent; /* in the first task */

static void describe_step(const struct task_setup *setup, struct agent_request *request)
{
    request->header = REQUEST_HEADER(struct agent_request);
    own_node_name(request->node, sizeof request->node);
    string_copy(request->socket_name, sizeof request->socket_name, setup->socket_name);
    request->job_id = setup->job_id;
    request->step_id = setup->step_id;
    request->port_offset = setup->port_offset;
    request->first_rank = setup->task.rank;
    request->world_size = setup->task.world_size;
    request->share.tasks = setup->task.local_size;
    request->program_is_missing = setup->program_is_missing;
    for (size_t used = 0, i = 0; setup->program[i] && strlen(setup->program[i]) < sizeof request->command - used; i++) {
        used = (size_t)(stpcpy(request->command + used, setup->program[i]) + 1 - request->command);
        request->argument_count++;
    }
}

/* False where the node has no verdict because comm-tune failed on it. */
static bool run_first_task(const struct task_setup *setup, struct node_plan *plan)
{
    static struct agent_request request;
    struct local_tasks others;
    struct error error;
    struct rlimit files;

    describe_step(setup, &request);
    getrlimit(RLIMIT_NOFILE, &files);
    raise_open_file_limit();
    local_tasks_listen(&others, setup);
    /* The program loads while the other tasks connect. */
    const bool started = agent_start(&agent, setup, &error);
    const bool gathered = local_tasks_gather(&others, setup, &request, &error);
    const bool worked = started && gathered && agent_run(&agent, &request, setup->job, plan, &error);

    if (!worked) {
        string_copy(plan->failure, sizeof plan->failure, error.text);
        failure_report_send(setup->job, &request, error.text);
    }
    local_tasks_release(&others, setup, plan);
    setrlimit(RLIMIT_NOFILE, &files);
    return worked;
}

static void obtain_plan(const struct task_setup *setup, struct fallback fallback, struct node_plan *plan)
{
    bool failed_here = false;

    clock_skip_suspensions();
    if (setup->task.world_size == 0)
        string_copy(plan->failure, sizeof plan->failure, "the tasks' ranks are unknown");
    else if (setup->task.local_rank == 0)
        failed_here = !run_first_task(setup, plan);
    else
        local_tasks_receive(setup, plan);

    if (plan->outcome == OUTCOME_UNKNOWN)
        report_no_verdict(fallback, plan->failure, setup->job, setup->task.rank == 0, failed_here);
}

bool prepare_task(const struct task_setup *setup)
{
    static struct node_plan plan;
    const struct fallback fallback = fallback_from_session_env(setup->job);
    const bool torch = session_has_flag(setup->job, "torch");

    if (session_env_is_set(setup->job))
        obtain_plan(setup, fallback, &plan);
    session_env_remove(setup->job);
    if (torch && plan.outcome != OUTCOME_PLAN)
        set_torch_fallback(setup);
    const bool starts = apply(&plan, fallback, &setup->task, setup->job);

    agent_reap(&agent);
    return starts;
}
