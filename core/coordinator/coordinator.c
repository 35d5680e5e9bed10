/* Once a step: gathers the nodes, has them probe, and brings them all to one verdict. */
#include "core/coordinator/coordinator.h"

#include "core/report/report.h"
#include "core/rpc/request.h"
#include "core/runtime/json.h"
#include "core/runtime/loop.h"
#include "core/util/clock.h"
#include "core/util/os/file.h"
#include "core/util/os/process.h"
#include "core/util/string.h"

#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <unistd.h>

bool coordinator_turn(struct coordinator *coordinator, int64_t deadline)
{
    return !coordinator->cancelled && loop_turn(&coordinator->loop, SMALLER(deadline, coordinator->ends_ms));
}

bool coordinator_collect(struct coordinator *coordinator, bool (*has_answered)(const struct member *))
{
    struct server *server = &coordinator->server;
    const int64_t deadline = now_ms() + coordinator->deadlines.reply;

    server_await(server, has_answered);
    while (server->awaited > 0 && server->failed_count == 0 && coordinator_turn(coordinator, deadline))
        continue;
    if (server->awaited > 0 && now_ms() >= coordinator->ends_ms)
        return false;
    if (server->failed_count == 0 && !coordinator->cancelled)
        server_drop_awaited(server);
    return server->failed_count == 0 && !coordinator->cancelled;
}

static bool has_inventory(const struct member *member)
{
    return member->progress >= PROGRESS_INVENTORY || member->fault;
}

static bool is_ready(const struct member *member)
{
    return member->progress >= PROGRESS_READY;
}

static bool is_informed(const struct member *member)
{
    return member->progress >= PROGRESS_INFORMED;
}

static bool wait_for_all(struct coordinator *coordinator, int64_t deadline)
{
    const struct server *server = &coordinator->server;

    while (!server_is_complete(server) && server->member_count < MAX_NODES && !server->listener.local_errno &&
           coordinator_turn(coordinator, deadline))
        continue;
    return server_is_complete(server);
}

/*
 * The clock starts with the first node, since every node may have a long prolog before it. Until then the wait is
 * the launch's own: it ends when the parent does.
 */
bool coordinator_gather(struct coordinator *coordinator)
{
    struct server *server = &coordinator->server;

    server_await(server, has_inventory);
    while (server->member_count == 0 && !server->listener.local_errno && coordinator_turn(coordinator, INT64_MAX))
        continue;
    coordinator->began_ms = now_ms();
    if (coordinator->request.unkillable_ms)
        coordinator->ends_ms =
            coordinator->began_ms + (int64_t)coordinator->request.unkillable_ms / 100 * COORDINATOR_SHARE;

    const int64_t deadline = coordinator->began_ms + coordinator->deadlines.join;
    if (server->member_count > 0) {
        coordinator->step.job_id = server->members[0]->join.job_id;
        coordinator->step.step_id = server->members[0]->join.step_id;
    }
    if (coordinator->request.starter == STARTER_SRUN &&
        !wait_for_all(coordinator, now_ms() + coordinator->deadlines.reply))
        coordinator->lacks_wrapper = find_nodes_without_wrapper(coordinator, deadline);
    const bool complete = !coordinator->lacks_wrapper && wait_for_all(coordinator, deadline);
    server_sort(server);
    return complete && coordinator_build_step(coordinator);
}

bool coordinator_build_step(struct coordinator *coordinator)
{
    struct server *server = &coordinator->server;

    if (!coordinator_collect(coordinator, has_inventory))
        return false;
    listener_close(&server->listener);

    struct step *step = &coordinator->step;
    step->probed_ms = 0;
    step->node_count = server->member_count;
    step->nodes = ARENA_NEW(&coordinator->arena, struct node, step->node_count);
    for (size_t i = 0; i < step->node_count; i++) {
        struct member *member = server->members[i];

        member->report = (struct results_message){0};
        step->nodes[i] = (struct node){member->join.first_rank, member->join.tasks, member->inventory};
    }
    coordinator->targets = find_targets(&coordinator->arena, step);
    return true;
}

static bool same_text(const char *a, const char *b)
{
    return a == b || streq(a, b);
}

static bool same_variables(const struct node_variables *a, const struct node_variables *b)
{
    bool same = a->count == b->count && same_text(a->interfaces, b->interfaces) && same_text(a->ports, b->ports);

    for (size_t i = 0; same && i < a->count; i++)
        same = same_text(a->items[i].name, b->items[i].name) && same_text(a->items[i].value, b->items[i].value) &&
               same_text(a->items[i].seen, b->items[i].seen) && same_text(a->items[i].rival, b->items[i].rival);
    return same;
}

/* No node may use the plan before every node holds it. */
static bool propose(struct coordinator *coordinator)
{
    const struct plan *plan = &coordinator->plan;
    const int64_t started = now_ms();
    const char *text = NULL;

    for (size_t i = 0; i < coordinator->server.member_count; i++) {
        const struct proposal proposal = {plan->outcome, plan->variables[i], plan->torch, plan->binding_plan,
                                          plan->limit_plan};

        /* Most nodes get what the one before them got. */
        if (i == 0 || !same_variables(&plan->variables[i], &plan->variables[i - 1]))
            text =
                json_compact(&coordinator->arena, message_new("proposal", record_to_rows(proposal_fields, &proposal)));
        channel_send_text(&coordinator->server.members[i]->channel, text);
    }
    /* If this process was held up for longer than that, some agents may have given up by now. */
    return coordinator_collect(coordinator, is_ready) && now_ms() - started <= coordinator->deadlines.reply;
}

static void broadcast(const struct server *server, const char *type, enum outcome outcome)
{
    const char *text = json_compact(server->arena, message_new(type, json_pack("{si}", "outcome", outcome)));

    for (size_t i = 0; i < server->member_count; i++)
        channel_send_text(&server->members[i]->channel, text);
}

/* The agents stay until `done`, so that one that missed the verdict can ask its peers. */
static void announce(struct coordinator *coordinator)
{
    struct server *server = &coordinator->server;
    const int64_t deadline = now_ms() + coordinator->deadlines.reply;

    broadcast(server, "verdict", coordinator->plan.outcome);
    server_await(server, is_informed);
    while (server->awaited > 0 && coordinator_turn(coordinator, deadline))
        continue;
    /* One that hung up may still be asking, and the others give it time when this side closes without `done`. */
    for (size_t i = 0; i < server->member_count; i++)
        if (server->members[i]->progress == PROGRESS_READY)
            return;
    broadcast(server, "done", coordinator->plan.outcome);
}

void coordinator_dismiss(struct coordinator *coordinator)
{
    broadcast(&coordinator->server, "verdict", OUTCOME_UNCHANGED);
    broadcast(&coordinator->server, "done", OUTCOME_UNCHANGED);
}

/* Whenever the first node gets no verdict, its first task prints the step's one message. */
static bool first_node_speaks(const struct server *server)
{
    return server->member_count == 0 || server->members[0]->join.first_rank != 0 || server->members[0]->lost;
}

static void coordinate(struct coordinator *coordinator)
{
    const struct options *options = &coordinator->step.options;
    const bool agreed = coordinator_gather(coordinator) && coordinator_probe(coordinator) && propose(coordinator);
    const bool cancelled = coordinator->cancelled;

    if (now_ms() >= coordinator->ends_ms)
        coordinator->failure = "the launch took longer than Slurm's UnkillableStepTimeout allows";
    coordinator->ends_ms = INT64_MAX;
    if (!agreed && !coordinator->lacks_wrapper) {
        struct strings nodes = {0};
        const char *cause = describe_launch_failure(coordinator, &nodes);

        coordinator->plan = plan_unchecked(&coordinator->arena, options, cause, nodes);
    }
    if (cancelled && coordinator->server.member_count > 0)
        coordinator->plan.outcome = OUTCOME_STOP;
    report_publish(&coordinator->arena, &coordinator->step, &coordinator->plan,
                   cancelled || (first_node_speaks(&coordinator->server) && !coordinator->lacks_wrapper));
    announce(coordinator);
}

void coordinator_cancel(void *context)
{
    struct coordinator *coordinator = context;

    watch_stop(&coordinator->parent);
    coordinator->cancelled = true;
}

/* srun aborts on a second Ctrl-C within a second, but cannot reach tasks that still wait for their verdict. */
static void interrupted(void *context)
{
    struct coordinator *coordinator = context;
    struct signalfd_siginfo ignored;

    if (read(coordinator->interrupts.fd, &ignored, sizeof ignored) > 0 &&
        now_ms() - coordinator->interrupted_ms <= 1000)
        coordinator->cancelled = true;
    coordinator->interrupted_ms = now_ms();
}

static bool watch_for_cancellation(struct coordinator *coordinator)
{
    sigset_t interrupt;

    sigemptyset(&interrupt);
    sigaddset(&interrupt, SIGINT);
    sigprocmask(SIG_BLOCK, &interrupt, NULL);
    watch_start(&coordinator->interrupts, &coordinator->loop, signalfd(-1, &interrupt, SFD_CLOEXEC), EPOLLIN,
                interrupted, coordinator);
    return watch_start(&coordinator->parent, &coordinator->loop, CHILD_PARENT_FD, EPOLLIN, coordinator_cancel,
                       coordinator);
}

/* The launcher becomes srun or mpirun, which would never reap a child that they did not start. */
static bool detach(const struct coordinator_request *request)
{
    if (request->starter != STARTER_NONE && fork() > 0)
        _exit(0);
    return true;
}

bool coordinator_open(struct coordinator *coordinator, struct error *error)
{
    const struct coordinator_request *request = &coordinator->request;
    const struct options *options = &request->job_config.options;

    coordinator->ends_ms = INT64_MAX;
    coordinator->deadlines = deadlines_from(options->timeout_ms, options->join_ms);
    if (request->unkillable_ms)
        coordinator->deadlines.probe =
            SMALLER(coordinator->deadlines.probe, request->unkillable_ms / 100 * PROBES_SHARE);
    coordinator->step = (struct step){.options = *options,
                                      .profile = request->job_config.profile,
                                      .binding_options = request->binding_options,
                                      .by_launcher = request->starter != STARTER_NONE,
                                      .timeout_ms = coordinator->deadlines.probe};
    return loop_open(&coordinator->loop, error) && coordinator_listen(coordinator, error);
}

void coordinator_close(struct coordinator *coordinator)
{
    server_close(&coordinator->server);
    watch_stop(&coordinator->parent);
    watch_stop(&coordinator->interrupts);
    if (workers_remain())
        return;
    loop_close(&coordinator->loop);
    arena_free(&coordinator->plan_arena);
    arena_free(&coordinator->arena);
}

int coordinator_main(void)
{
    static struct coordinator coordinator = {.loop.epoll = -1};
    struct error error = {"cannot watch the launcher"};
    struct environment job;

    signal(SIGPIPE, SIG_IGN);
    raise_open_file_limit();
    if (request_read(&coordinator.arena, &coordinator.request, sizeof coordinator.request, &job, &error) &&
        detach(&coordinator.request) && coordinator_open(&coordinator, &error) &&
        watch_for_cancellation(&coordinator)) {
        write_all(CHILD_PARENT_FD, coordinator.session_env.string, coordinator.session_env.length + 1);
        coordinate(&coordinator);
    } else {
        dprintf(CHILD_PARENT_FD, SESSION_ENV_PREFIX "TROUBLE=%s%c%c", error.text, '\0', '\0');
    }
    coordinator_close(&coordinator);
    if (workers_remain())
        _exit(0);
    return 0;
}
