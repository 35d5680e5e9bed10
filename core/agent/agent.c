/* One per node, as the job's user: reads the inventory, probes, and hands the node's plan to its first task. */
#include "core/agent/agent.h"

#include "core/report/finding/log.h"
#include "core/rpc/inventory_record.h"
#include "core/spawn/spawn.h"
#include "core/util/clock.h"
#include "core/util/os/file.h"
#include "core/util/os/process.h"
#include "core/util/string.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

static bool store_answer(const struct agent *agent)
{
    const int64_t deadline = now_ms() + agent->deadlines.reply;

    return send_whole(CHILD_PARENT_FD, &(const uint8_t){LINK_PLAN}, 1, deadline) &&
           send_plan(CHILD_PARENT_FD, agent->answer, deadline);
}

static void report_results(struct agent *agent)
{
    struct arena scratch = {0};
    const struct results_message report = {prober_results(agent->prober, &scratch), 0,
                                           prober_is_settled(agent->prober)};
    json_t *now = record_to_rows(results_message_fields, &report);
    const bool is_same = json_equal(now, agent->reported);
    json_t *body = is_same ? json_object() : json_copy(now);

    json_object_set_new(body, "poll", json_integer(agent->poll));
    channel_send(agent->client.channel, is_same ? "same" : "results", body);
    json_decref(agent->reported);
    agent->reported = now;
    agent->reported_settled = report.settled;
    arena_free(&scratch);
}

static bool start_responder(struct agent *agent, uint32_t node)
{
    const int listen_fds[] = {agent->probe_fd, agent->master_fd};

    agent->probe_fd = agent->master_fd = -1;
    if (!agent->responder.loop)
        responder_open(&agent->responder, &agent->loop, &agent->secret);
    agent->responder.node = node;
    for (size_t i = 0; i < COUNT_OF(listen_fds); i++)
        if (listen_fds[i] >= 0 && !responder_listen(&agent->responder, listen_fds[i]))
            return false;
    return true;
}

/* A watched step is probed again and again. The responder still uses the last probe's memory, but not the one's before.
 */
static struct arena *next_probe_arena(struct agent *agent)
{
    struct arena *arena = &agent->probe_arenas[agent->prober && agent->prober->arena == agent->probe_arenas];

    if (agent->loop.busy_count == 0)
        arena_free(arena);
    return arena;
}

static void take_probe(void *context, const json_t *message)
{
    struct agent *agent = context;
    struct arena *arena = next_probe_arena(agent);
    struct peer_list peers;
    struct error error;

    if (agent->client.faulted)
        return;
    client_expect(&agent->client, 0);
    if (!record_from_json(arena, peer_list_fields, message, &peers, &error) || peers.count < 2 || agent->probing) {
        client_fail(&agent->client, "it got an unexpected probe message");
        return;
    }
    TRACE_PHASE("wait", "probing %zu peer(s)", peers.count - 1);
    agent->prober = ARENA_NEW(arena, struct prober, 1);
    *agent->prober =
        (struct prober){arena, &agent->loop, &agent->secret, peers.items, peers.items + 1, peers.count - 1};
    agent_prepare_link_tests(agent);
    json_decref(agent->reported);
    agent->reported = NULL;
    agent->reported_settled = false;
    agent->probing = start_responder(agent, peers.items[0].node) &&
                     prober_start(agent->prober, agent->inventory.rendezvous.framework != NULL);
    if (!agent->probing)
        client_fail(&agent->client, arena_format(&agent->arena, "it cannot start its probes: %s", strerror(errno)));
}

static void take_poll(void *context, const json_t *message)
{
    struct agent *agent = context;

    if (!agent->probing)
        return;
    agent->poll = (uint32_t)json_get_number(message, "poll", UINT32_MAX);
    client_expect(&agent->client, 0);
    report_results(agent);
}

void agent_stop_probes(struct agent *agent)
{
    if (agent->probing)
        TRACE_PHASE("probe", "%s", agent->reported_settled ? "complete" : "some probes are unfinished");
    prober_stop(agent->prober);
    agent->probing = false;
}

/* Once the plan is stored, the node uses it even if this process dies. */
static bool store_proposal(struct agent *agent, const struct proposal *proposal, struct error *error)
{
    for (const struct variable *set = proposal->node.items; set < proposal->node.items + proposal->node.count; set++)
        if (!node_plan_assign(agent->answer, set->name, set->value, set->seen, set->conflicting))
            return FAIL(error, "its variables are longer than the limit of %d characters", NODE_PLAN_STRINGS);
    agent->answer->torch = proposal->torch;
    agent->answer->limit_plan = proposal->limit_plan;
    agent_store_resources(agent, proposal);
    agent->answer->outcome = proposal->outcome;
    TRACE_PHASE("plan", "%zu variable(s)", proposal->node.count);
    return store_answer(agent) || FAIL(error, "it cannot store its plan: send failed: %s", strerror(errno));
}

static void take_proposal(void *context, const json_t *message)
{
    struct agent *agent = context;
    struct proposal proposal;
    struct error error;

    agent_stop_probes(agent);
    if (!client_read(&agent->client, proposal_fields, message, &proposal))
        return;
    if (store_proposal(agent, &proposal, &error))
        client_ready(&agent->client, proposal.outcome);
    else
        client_fail(&agent->client, error.text);
}

/* Under scope=job, the agent only answers its peers' probes until the next step starts. */
static void take_idle(void *context, __attribute__((unused)) const json_t *message)
{
    struct agent *agent = context;

    agent_stop_probes(agent);
    agent->client.deadline = INT64_MAX;
}

static const struct handler handlers[] = {
    {"probe", take_probe},
    {"poll", take_poll},
    {"proposal", take_proposal},
    {"idle", take_idle},
    {"measure", agent_take_measure},
    {"placement", agent_take_placement},
    {"watch", agent_take_watch},
    {"sample", agent_take_sample},
    {"ras", agent_take_ras},
    {"stop_probes", agent_take_stop_probes},
    {0},
};

static void store_verdict(void *context)
{
    struct agent *agent = context;

    agent->responder.verdict = agent->answer->outcome = agent->client.verdict;
    if (agent->client.verdict != agent->client.proposed)
        store_answer(agent);
    TRACE_PHASE("commit", "verdict %s", verdict_name(agent->client.verdict));
}

static enum outcome peer_verdict(void *context, bool ask)
{
    const struct agent *agent = context;

    if (ask && agent->prober->verdict == OUTCOME_UNKNOWN)
        prober_ask_verdict(agent->prober);
    return agent->prober->verdict;
}

void agent_report_probes(struct agent *agent)
{
    const int cause = agent->prober->local_errno ? agent->prober->local_errno : agent->responder.listener.local_errno;

    if (cause)
        client_fail(&agent->client, arena_format(&agent->arena, "it cannot open a probe socket: %s", strerror(cause)));
    else if (!agent->reported_settled && prober_is_settled(agent->prober))
        report_results(agent);
}

/* The coordinator tells the user. This is for the node's own log, and blames neither side. */
static void log_other_version(const struct agent *agent)
{
    struct finding finding = {FINDING_NOT_CHECKED, SEVERITY_WARNING};

    if (environment_number(&agent->job, SESSION_ENV_PROTOCOL, UINT32_MAX, 0) == protocol_version ||
        session_has_flag(&agent->job, "unlogged"))
        return;
    finding.summary = FACT(OTHER_VERSION, .node = agent->request.node, .name = COMM_TUNE_VERSION);
    log_finding(LOG_NODE, agent->request.job_id, agent->request.step_id, OUTCOME_UNCHANGED, &finding);
}

static bool run_session(struct agent *agent, struct error *error)
{
    const struct agent_request *request = &agent->request;
    const struct join join = {protocol_version,     COMM_TUNE_VERSION,   request->node,   request->first_rank,
                              request->share.tasks, request->world_size, request->job_id, request->step_id};
    struct client *client = &agent->client;

    *client = (struct client){.arena = &agent->arena,
                              .loop = &agent->loop,
                              .secret = &agent->secret,
                              .job = &agent->job,
                              .reply_ms = agent->deadlines.reply,
                              .handlers = handlers,
                              .decided = store_verdict,
                              .peer_verdict = peer_verdict,
                              .context = agent};
    if (!secret_parse(environment_get(&agent->job, SESSION_ENV_SECRET), &agent->secret))
        return FAIL(error, "got an invalid " SESSION_ENV_SECRET);
    log_other_version(agent);
    if (!client_join(client, &join, error))
        return false;
    if (agent_read_inventory(agent, error))
        channel_send(agent->client.channel, "inventory", record_to_rows(inventory_fields, &agent->inventory));
    else
        client_fail(client, error->text);
    TRACE_PHASE("inventory", "%zu interface(s), %zu RDMA port(s)", agent->inventory.interface_count,
                agent->inventory.rdma.port_count);
    agent_report_resources(agent);
    for (client_expect(client, agent->deadlines.join); client_turn(client);) {
        agent_report_resources(agent);
        if (agent->probing)
            agent_report_probes(agent);
    }
    return client->verdict != OUTCOME_UNKNOWN || FAIL(error, "got no verdict from comm-tune's coordinator");
}

static void send_heartbeat(void *context)
{
    if (send(CHILD_PARENT_FD, &(const uint8_t){LINK_HEARTBEAT}, 1, MSG_NOSIGNAL) < 0 && errno != EAGAIN)
        _exit(0); /* The parent is gone, and nobody is left to read the answer. */
    timer_set(context, HEARTBEAT_MS);
}

/* The agent starts with the first task's CPUs, which may be only one. */
static void prepare_process(const struct agent *agent)
{
    sigset_t all;

    clock_skip_suspensions();
    signal(SIGPIPE, SIG_IGN);
    fcntl(CHILD_PARENT_FD, F_SETFL, O_NONBLOCK);
    raise_open_file_limit();
    set_own_cpus(&agent->request.share.cpus);
    /* A signal for the step is meant for its tasks. If it ends them, it ends this process too. */
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
}

/* The tasks start their programs now, so the ports that those may need are closed first. */
static void release_tasks(struct agent *agent)
{
    agent_stop_probes(agent);
    responder_stop(&agent->responder);
    close_fd(&agent->probe_fd);
    close_fd(&agent->master_fd);
    agent_keep_probe_port(agent);
    watch_stop(&agent->heartbeat);
    close(CHILD_PARENT_FD);
}

static void release(struct agent *agent)
{
    if (agent->client.channel)
        channel_close(agent->client.channel);
    /* The first task waits for this exit. */
    if (!IS_SANITIZED || agent->loop.busy_count > 0)
        _exit(0);
    json_decref(agent->reported);
    loop_close(&agent->loop);
    agent_free_files(agent);
    arena_free(&agent->resources.arena);
    arena_free(&agent->probe_arenas[0]);
    arena_free(&agent->probe_arenas[1]);
    arena_free(&agent->arena);
}

int agent_main(void)
{
    enum { EXIT_BAD_REQUEST = 76 };
    static struct agent agent; /* these two are large, and most of their pages are never touched */
    static struct node_plan answer;
    struct error error;

    mallopt(M_ARENA_MAX, 1); /* a heap for each thread takes longer to set up than it saves */
    agent.probe_fd = agent.master_fd = agent.loop.epoll = -1;
    agent.prober = ARENA_NEW(&agent.arena, struct prober, 1);
    if (!request_read(&agent.arena, &agent.request, sizeof agent.request, &agent.job, &error)) {
        dprintf(STDERR_FILENO, "%s\n", error.text);
        return EXIT_BAD_REQUEST;
    }
    if (session_has_flag(&agent.job, "debug"))
        trace_start(client_send_trace, &agent.client);
    prepare_process(&agent);
    prepare_discovery(&agent.job);
    agent_prepare_libfabric(&agent);
    agent.deadlines = session_deadlines(&agent.job);
    agent.answer = &answer;

    const bool running = loop_open(&agent.loop, &error) &&
                         (timer_open(&agent.heartbeat, &agent.loop, send_heartbeat, &agent.heartbeat) ||
                          FAIL(&error, "cannot start a timer: timerfd_create failed: %s", strerror(errno)));
    if (running)
        timer_set(&agent.heartbeat, HEARTBEAT_MS);
    if (!running || !run_session(&agent, &error)) {
        agent.answer->outcome = OUTCOME_UNKNOWN;
        string_append(agent.answer->failure, sizeof agent.answer->failure, "%s %s", agent.request.node, error.text);
        store_answer(&agent);
    }
    release_tasks(&agent);
    agent_watch_step(&agent);
    release(&agent);
    return 0;
}
