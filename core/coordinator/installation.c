/*
 * Nothing of comm-tune runs on a node that lacks it, so such a node looks like one that is late. When the joins
 * stop, a small extra step asks the missing nodes which of the two they are.
 */
#include "core/coordinator/coordinator.h"

#include "core/runtime/command.h"
#include "core/slurm/conf.h"
#include "core/util/clock.h"

#include <stdlib.h>
#include <string.h>

#define QUERY_VARIABLE SESSION_ENV_PREFIX "QUERY"

struct query {
    struct loop_worker worker;
    struct arena arena;
    struct arguments srun;
    struct command answer;
    int64_t deadline;
};

static void run_query(void *context)
{
    struct query *query = context;

    query->answer = command_run(&query->arena, &query->srun, query->deadline);
}

/* Every release of the plugin removes the variables with the session's prefix from a step that it does not check. */
static struct arguments query_command(struct coordinator *coordinator, const struct strings *nodes)
{
    struct arena *arena = &coordinator->arena;
    const struct coordinator_request *request = &coordinator->request;
    struct arguments srun = {0};

    ARGUMENTS_ADD(arena, &srun, request->starter_path, "--overlap", "--mpi=none", "--cpus-per-task=1",
                  "--job-name=comm-tune", arena_format(arena, "--jobid=%u", coordinator->step.job_id),
                  arena_format(arena, "--nodes=%zu", nodes->count), arena_format(arena, "--ntasks=%zu", nodes->count),
                  arena_format(arena, "--nodelist=%s", hostlist_compress(arena, nodes)));
    if (request->starter == STARTER_NONE) {
        ARGUMENTS_ADD(arena, &srun, "--comm-tune=off", "--export=ALL," QUERY_VARIABLE "=1", "/bin/sh", "-c",
                      "test -z \"$" QUERY_VARIABLE "\" || echo \"lacks $SLURMD_NODENAME\"");
    } else {
        setenv(SESSION_ENV_FLAGS, "launcher", 1);
        ARGUMENTS_ADD(arena, &srun, "/bin/sh", "-c", "\"$0\" --version || echo \"lacks $SLURMD_NODENAME\"",
                      request->wrapper_path);
    }
    return srun;
}

static struct strings ask_missing_nodes(struct coordinator *coordinator, int64_t deadline)
{
    struct arena *arena = &coordinator->arena;
    const struct strings missing = missing_nodes(coordinator);
    struct query *query = ARENA_NEW(arena, struct query, 1);
    struct strings lacking = {0};

    if (missing.count == 0)
        return lacking;
    query->srun = query_command(coordinator, &missing);
    query->deadline = deadline;
    loop_worker_start(&query->worker, &coordinator->loop, run_query, NULL, query);
    while (loop_worker_is_running(&query->worker) && !server_is_complete(&coordinator->server) &&
           server_turn(&coordinator->server, deadline))
        continue;
    if (!query->worker.done)
        return lacking;
    for (const char *line = query->answer.output; (line = strstr(line, "lacks "));) {
        line += strlen("lacks ");
        strings_add(arena, &lacking, arena_format(arena, "%.*s", (int)strcspn(line, "\n"), line));
    }
    arena_free(&query->arena);
    return lacking;
}

/* False where every node has joined, or the launch is over. */
static bool joins_stop_for(struct server *server, uint32_t pause_ms, int64_t deadline)
{
    size_t joined = server->member_count;

    for (int64_t end = now_ms() + pause_ms; !server_is_complete(server) && server_turn(server, SMALLER(end, deadline));)
        if (server->member_count > joined) {
            joined = server->member_count;
            end = now_ms() + pause_ms;
        }
    return !server_is_complete(server) && !*server->cancelled && now_ms() < deadline;
}

/* With these flags the prologs run when the job is allocated, and no step starts before they have ended. */
static bool has_prolog_at_first_step(void)
{
    const struct conf_value flags = slurm_conf_get("slurm.conf", "PrologFlags");
    const bool runs_earlier =
        strcasestr(flags.text, "alloc") || strcasestr(flags.text, "contain") || strcasestr(flags.text, "x11");

    return *slurm_conf_get("slurm.conf", "Prolog").text && (!runs_earlier || strcasestr(flags.text, "nohold"));
}

static bool nodes_may_be_late(const struct coordinator *coordinator)
{
    return coordinator->request.binding_options.in_container ||
           (coordinator->step.step_id == 0 && has_prolog_at_first_step());
}

static void plan_without_plugin(struct coordinator *coordinator, struct strings nodes)
{
    struct arena *arena = &coordinator->arena;
    struct options options = coordinator->step.options;
    const char *cause =
        arena_format(arena, "Slurm has not loaded comm-tune's plugin on %s%s", hostlist_brief(arena, &nodes),
                     options.torch ? ", and the tasks there lack the variables of 'torch'" : "");

    /* The other ranks would wait for those tasks until PyTorch's timeout. */
    if (options.torch && options.mode == MODE_ON)
        options.mode = MODE_STRICT;
    coordinator->plan = plan_unchecked(arena, &options, cause, nodes, true);
}

/* srun only says that such tasks have failed, and the others would start and wait for them for ever. */
static void plan_without_wrapper(struct coordinator *coordinator, struct strings nodes)
{
    struct finding *finding =
        plan_add_finding(&coordinator->arena, &(const struct options){0}, &coordinator->plan, FINDING_HOST_UNUSABLE);

    finding->nodes = nodes;
    finding->summary = FACT(NOT_INSTALLED, .name = coordinator->request.wrapper_path);
    coordinator->plan.outcome = OUTCOME_STOP;
}

bool find_missing_installation(struct coordinator *coordinator, int64_t deadline)
{
    enum { PAUSE_MS = 500 };
    const struct coordinator_request *request = &coordinator->request;
    struct server *server = &coordinator->server;

    if (request->starter == STARTER_MPIRUN || srun_ports_are_scarce(request) ||
        !joins_stop_for(server, PAUSE_MS, deadline))
        return false;
    /* The extra step shows in the job's accounting, so it is avoided where a delay is normal. */
    if (nodes_may_be_late(coordinator) &&
        (request->starter == STARTER_NONE || !joins_stop_for(server, server->reply_ms, deadline)))
        return false;

    const struct strings lacking = ask_missing_nodes(coordinator, deadline);
    if (lacking.count > 0)
        (request->starter == STARTER_NONE ? plan_without_plugin : plan_without_wrapper)(coordinator, lacking);
    return lacking.count > 0;
}
