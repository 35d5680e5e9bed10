#include "launcher/check/run.h"

#include "core/bind/undo_log.h"
#include "core/report/finding/print.h"
#include "core/runtime/text.h"
#include "core/util/clock.h"
#include "launcher/commands.h"
#include "launcher/starter/starter.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

/* A check fails on every fault of the cluster, also on one that a launch would work around. */
static void make_faults_errors(struct options *options)
{
    const bool strict = options->mode == MODE_STRICT;

    for (enum finding_kind kind = 0; kind < FINDING_KINDS; kind++) {
        if (options_severity(options, kind) == SEVERITY_WARNING && (strict || finding_is_fault(kind))) {
            options->severities[kind].is_set = true;
            options->severities[kind].to = SEVERITY_ERROR;
        }
    }
    /* No task is stopped, and none has a message of its own. */
    options->mode = MODE_REPAIR;
    options->ignored[FINDING_NOT_CHECKED] = true;
    options->ignored[FINDING_NO_PMI] = true;
}

/* Resolves the options, the policy and the ports as `comm-tune srun` would. */
static bool build_request(struct arena *arena, struct launch *launch, const struct step_options *step,
                          struct error *error)
{
    struct segment *segment = ARENA_PUSH(arena, launch->segments, launch->segment_count);

    add_srun_options(arena, &segment->options, step);
    if (!start_request(launch, &step->tunes, error))
        return false;
    if (launch->policy.broken)
        print_finding(STDERR_FILENO,
                      &(struct finding){FINDING_BAD_CONFIG, SEVERITY_WARNING,
                                        .summary = FACT(BAD_CONFIG, .error.text = launch->policy.cause.text)},
                      OUTCOME_PLAN);
    make_faults_errors(&launch->request.job_config.options);
    read_srun_ports(launch);
    launch->request.binding_options = srun_starter.user_binding(launch);
    launch->request.is_check = true;
    return true;
}

/* A node that fails must not end the other nodes' tasks. */
static bool start_agents(struct coordinator *coordinator, const struct launch *launch, struct srun_child *srun,
                         bool keeps_errors, struct error *error)
{
    struct arena *arena = &coordinator->arena;
    const struct arguments *options = &launch->segments[0].options;
    struct arguments command = {0}, session_env = {0};

    arguments_add(arena, &command, launch->starter_path);
    arguments_add_all(arena, &command, options->items, options->count);
    ARGUMENTS_ADD(arena, &command, "--mpi=none", "--no-kill", "--kill-on-bad-exit=0", "--wait=0", "--", launch->self,
                  "task", "/bin/true");
    for (const char *entry = coordinator->session_env.string; *entry; entry += strlen(entry) + 1)
        arguments_add(arena, &session_env, entry);
    session_env_remove(&process_environment);
    undo_log_restore(&process_environment);
    if (!srun_start(srun, &command, &session_env, keeps_errors, error))
        return false;
    /* The tasks print nothing, so only srun's end is an event. */
    watch_start(&coordinator->parent, &coordinator->loop, fcntl(srun->output, F_DUPFD_CLOEXEC, 0), EPOLLHUP,
                coordinator_cancel, coordinator);
    watch_start(&coordinator->interrupts, &coordinator->loop, fcntl(interruption_fd(), F_DUPFD_CLOEXEC, 0), EPOLLIN,
                coordinator_cancel, coordinator);
    return true;
}

static bool measure(void *context, struct check *check, const struct slot *slot)
{
    static const char bar[] = "##############################";
    const int width = (int)sizeof bar - 1;
    struct check_run *run = context;

    if (run->shows_progress)
        fprintf(stderr, "\r\033[Kcomm-tune: [%-*.*s] %s %.20s", width,
                (int)((size_t)width * check->slots_done / check->slots_planned), bar,
                check->slots_done < check->slots_planned ? "measuring" : "retesting suspects on",
                printable(check->arena, slot->network->name));
    return coordinator_measure(&run->coordinator, check, slot);
}

static size_t rounds_at(enum depth depth, size_t nodes)
{
    if (depth <= DEPTH_RATES)
        return depth == DEPTH_RATES ? 2 : 0;
    return depth == DEPTH_ALL_PAIRS || nodes <= ALL_PAIRS_CHECKED ? SIZE_MAX : SAMPLED_ROUNDS;
}

static void measure_links(struct check_run *run, enum depth depth)
{
    struct coordinator *coordinator = &run->coordinator;
    const size_t nodes = coordinator->step.node_count,
                 most = depth == DEPTH_ALL_PAIRS ? MAX_ALL_PAIRS_NODES : MAX_CHECKED_NODES;

    if (depth >= DEPTH_FULL && nodes > most) {
        run->verdict.failure = arena_format(
            &coordinator->arena, "there are more than the limit of %zu nodes, so no speed was measured", most);
        return;
    }
    run->check = plan_check(&coordinator->arena, &coordinator->step, &coordinator->plan, rounds_at(depth, nodes));
    run->check.measure = measure;
    run->check.context = run;
    if (depth >= DEPTH_FULL)
        check_links_fully(&run->check);
    else
        measure_links_once(&run->check);
    if (run->shows_progress)
        fputs("\r\033[K", stderr);
}

static void run_phases(struct check_run *run, struct srun_child *srun, enum depth depth,
                       struct failed_nodes *failed_nodes)
{
    enum { END_MS = 2000 };
    struct coordinator *coordinator = &run->coordinator;
    struct verdict *verdict = &run->verdict;

    if (coordinator_probe_remaining(coordinator, failed_nodes)) {
        verdict->placement = coordinator_ask_placement(coordinator);
        coordinator_write_capture(coordinator);
        measure_links(run, depth);
        coordinator_list_failed_nodes(coordinator, failed_nodes);
    } else {
        coordinator->plan = (struct plan){0};
        verdict->failure = coordinator->failure ? coordinator->failure : "no node could be checked";
    }
    const bool joined = coordinator->server.connection_count > 0, cancelled = coordinator->cancelled;
    coordinator_release_agents(coordinator);

    const int status = srun_finish(&coordinator->arena, srun, joined || !is_interrupted() ? END_MS : 0);
    if (cancelled)
        verdict->failure = is_interrupted() ? "it was interrupted"
                           : joined         ? "srun ended early"
                                            : "srun ended before any node had joined";
    run->is_usage_error = !joined && status == SRUN_USAGE_ERROR;
}

bool check_start(struct check_run *run, const struct step_options *step, struct srun_child *srun, bool keeps_errors,
                 struct error *error)
{
    struct coordinator *coordinator = &run->coordinator;
    struct arena *arena = &coordinator->arena;
    struct launch *launch = ARENA_NEW(arena, struct launch, 1);

    *launch = (struct launch){arena, &srun_starter, "srun", own_path(arena)};

    coordinator->loop.epoll = -1;
    interruption_fd();
    raise_open_file_limit();
    run->is_usage_error = !build_request(arena, launch, step, error);
    coordinator->request = launch->request;
    const bool started = !run->is_usage_error && coordinator_open(coordinator, error) &&
                         start_agents(coordinator, launch, srun, keeps_errors, error);
    policy_free(&launch->policy);
    return started;
}

static struct verdict empty_verdict(const struct check_run *run)
{
    return (struct verdict){&run->coordinator.step, &run->coordinator.plan, &run->check, .node = run->node};
}

void check_give_up(struct check_run *run, const char *cause)
{
    struct arena *arena = &run->coordinator.arena;

    run->coordinator.loop.epoll = -1;
    run->verdict = empty_verdict(run);
    run->verdict.failure = arena_copy(arena, cause);
    reach_verdict(arena, &run->verdict, &(const struct failed_nodes){0});
}

void check_run(struct check_run *run, const struct step_options *step, enum depth depth)
{
    struct coordinator *coordinator = &run->coordinator;
    struct arena *arena = &coordinator->arena;
    struct failed_nodes failed_nodes = {0};
    struct srun_child srun;
    struct error error;

    run->verdict = empty_verdict(run);
    if (check_start(run, step, &srun, false, &error))
        run_phases(run, &srun, depth, &failed_nodes);
    else
        run->verdict.failure = arena_copy(arena, error.text);
    run->verdict.seconds = coordinator->began_ms ? (double)(now_ms() - coordinator->began_ms) / 1000 : 0;
    reach_verdict(arena, &run->verdict, &failed_nodes);
}
