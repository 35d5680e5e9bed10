/* Once a step: gathers the nodes, has them probe, and brings them all to one verdict. */
#include "core/coordinator/coordinator.h"

#include "core/base/child.h"
#include "core/base/chore.h"
#include "core/base/clock.h"
#include "core/base/file.h"
#include "core/base/json.h"
#include "core/base/string.h"
#include "core/exchange/helper.h"
#include "core/report/report.h"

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
    struct roster *roster = &coordinator->roster;
    const int64_t deadline = now_ms() + coordinator->deadlines.reply;

    roster_await(roster, has_answered);
    while (roster->awaited > 0 && roster->troubled == 0 && coordinator_turn(coordinator, deadline))
        continue;
    if (roster->awaited > 0 && now_ms() >= coordinator->ends_ms)
        return false;
    if (roster->troubled == 0 && !coordinator->cancelled)
        roster_drop_awaited(roster);
    return roster->troubled == 0 && !coordinator->cancelled;
}

static bool has_surveyed(const struct member *member)
{
    return member->progress >= PROGRESS_SURVEYED || member->fault;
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
    const struct roster *roster = &coordinator->roster;

    while (!roster_is_complete(roster) && roster->member_count < MAX_NODES && !roster->doorway.local_errno &&
           coordinator_turn(coordinator, deadline))
        continue;
    return roster_is_complete(roster);
}

/*
 * The clock starts with the first node, since every node may have a long prolog before it. Until then the wait is
 * the launch's own: it ends when the parent does.
 */
bool coordinator_gather(struct coordinator *coordinator)
{
    struct roster *roster = &coordinator->roster;

    roster_await(roster, has_surveyed);
    while (roster->member_count == 0 && !roster->doorway.local_errno && coordinator_turn(coordinator, INT64_MAX))
        continue;
    coordinator->began_ms = now_ms();
    if (coordinator->request.unkillable_ms)
        coordinator->ends_ms =
            coordinator->began_ms + (int64_t)coordinator->request.unkillable_ms / 100 * COORDINATOR_SHARE;

    const int64_t deadline = coordinator->began_ms + coordinator->deadlines.join;
    if (roster->member_count > 0) {
        coordinator->step.job_id = roster->members[0]->join.job_id;
        coordinator->step.step_id = roster->members[0]->join.step_id;
    }
    if (coordinator->request.starter == STARTER_SRUN &&
        !wait_for_all(coordinator, now_ms() + coordinator->deadlines.reply))
        coordinator->lacks_wrapper = find_nodes_without_wrapper(coordinator, deadline);
    const bool complete = !coordinator->lacks_wrapper && wait_for_all(coordinator, deadline);
    roster_sort(roster);
    return complete && coordinator_draw_step(coordinator);
}

bool coordinator_draw_step(struct coordinator *coordinator)
{
    struct roster *roster = &coordinator->roster;

    if (!coordinator_collect(coordinator, has_surveyed))
        return false;
    doorway_close(&roster->doorway);

    struct step *step = &coordinator->step;
    step->probed_ms = 0;
    step->node_count = roster->member_count;
    step->nodes = ARENA_NEW(&coordinator->arena, struct node, step->node_count);
    for (size_t i = 0; i < step->node_count; i++) {
        struct member *member = roster->members[i];

        member->report = (struct evidence_message){0};
        step->nodes[i] = (struct node){member->join.first_rank, member->join.tasks, member->survey};
    }
    coordinator->map = map_draw(&coordinator->arena, step);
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

    for (size_t i = 0; i < coordinator->roster.member_count; i++) {
        const struct proposal proposal = {plan->outcome, plan->variables[i], plan->torch, plan->placing, plan->raising};

        /* Most nodes get what the one before them got. */
        if (i == 0 || !same_variables(&plan->variables[i], &plan->variables[i - 1]))
            text =
                json_compact(&coordinator->arena, message_new("proposal", record_to_rows(proposal_fields, &proposal)));
        channel_send_text(&coordinator->roster.members[i]->channel, text);
    }
    /* If this process was held up for longer than that, some agents may have given up by now. */
    return coordinator_collect(coordinator, is_ready) && now_ms() - started <= coordinator->deadlines.reply;
}

static void broadcast(const struct roster *roster, const char *type, enum outcome outcome)
{
    const char *text = json_compact(roster->arena, message_new(type, json_pack("{si}", "outcome", outcome)));

    for (size_t i = 0; i < roster->member_count; i++)
        channel_send_text(&roster->members[i]->channel, text);
}

/* The agents stay until `done`, so that one that missed the verdict can ask its peers. */
static void announce(struct coordinator *coordinator)
{
    struct roster *roster = &coordinator->roster;
    const int64_t deadline = now_ms() + coordinator->deadlines.reply;

    broadcast(roster, "verdict", coordinator->plan.outcome);
    roster_await(roster, is_informed);
    while (roster->awaited > 0 && coordinator_turn(coordinator, deadline))
        continue;
    /* One that hung up may still be asking, and the others give it time when this side closes without `done`. */
    for (size_t i = 0; i < roster->member_count; i++)
        if (roster->members[i]->progress == PROGRESS_READY)
            return;
    broadcast(roster, "done", coordinator->plan.outcome);
}

void coordinator_dismiss(struct coordinator *coordinator)
{
    broadcast(&coordinator->roster, "verdict", OUTCOME_UNTOUCHED);
    broadcast(&coordinator->roster, "done", OUTCOME_UNTOUCHED);
}

/* Whenever the first node gets no verdict, its first task prints the step's one message. */
static bool first_node_speaks(const struct roster *roster)
{
    return roster->member_count == 0 || roster->members[0]->join.first_rank != 0 || roster->members[0]->lost;
}

static void coordinate(struct coordinator *coordinator)
{
    const struct options *options = &coordinator->step.options;
    const bool agreed = coordinator_gather(coordinator) && coordinator_prove(coordinator) && propose(coordinator);
    const bool cancelled = coordinator->cancelled;

    if (now_ms() >= coordinator->ends_ms)
        coordinator->trouble = "the launch took longer than Slurm's UnkillableStepTimeout allows";
    coordinator->ends_ms = INT64_MAX;
    if (!agreed && !coordinator->lacks_wrapper) {
        struct hostlist nodes = {0};
        const char *cause = describe_trouble(coordinator, &nodes);

        coordinator->plan = plan_untouched(&coordinator->arena, options, cause, nodes);
    }
    if (cancelled && coordinator->roster.member_count > 0)
        coordinator->plan.outcome = OUTCOME_STOP;
    report_publish(&coordinator->arena, &coordinator->step, &coordinator->plan,
                   cancelled || (first_node_speaks(&coordinator->roster) && !coordinator->lacks_wrapper));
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
    const struct options *options = &request->orders.options;

    coordinator->ends_ms = INT64_MAX;
    coordinator->deadlines = deadlines_from(options->timeout_ms, options->join_ms);
    if (request->unkillable_ms)
        coordinator->deadlines.probe =
            SMALLER(coordinator->deadlines.probe, request->unkillable_ms / 100 * PROBES_SHARE);
    coordinator->step = (struct step){.options = *options,
                                      .profile = request->orders.profile,
                                      .wishes = request->wishes,
                                      .by_launcher = request->starter != STARTER_NONE,
                                      .timeout_ms = coordinator->deadlines.probe};
    return loop_open(&coordinator->loop, error) && coordinator_listen(coordinator, error);
}

void coordinator_close(struct coordinator *coordinator)
{
    roster_close(&coordinator->roster);
    watch_stop(&coordinator->parent);
    watch_stop(&coordinator->interrupts);
    if (chores_remain())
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
        write_all(CHILD_PARENT_FD, coordinator.ticket.string, coordinator.ticket.length + 1);
        coordinate(&coordinator);
    } else {
        dprintf(CHILD_PARENT_FD, TICKET_PREFIX "TROUBLE=%s%c%c", error.text, '\0', '\0');
    }
    coordinator_close(&coordinator);
    if (chores_remain())
        _exit(0);
    return 0;
}
