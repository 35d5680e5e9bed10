/* Once a node, as the job's user: surveys, probes, and leaves the node's plan in the file that its parent reads. */
#include "core/agent/agent.h"

#include "core/bind/undo_log.h"
#include "core/rpc/client.h"
#include "core/rpc/inventory_record.h"
#include "core/rpc/messages.h"
#include "core/rpc/request.h"
#include "core/util/clock.h"
#include "core/util/os/file.h"
#include "core/util/os/process.h"
#include "core/util/string.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { ASK_PEERS_EVERY_MS = 200 };

/* Where the conversation with the coordinator stands. */
struct talk {
    int64_t deadline;
    uint32_t poll;
    json_t *reported;
    bool reported_settled, faulted;
    enum outcome proposed, verdict;
    bool done;
};

/* The outcome comes last, so that the parent never finds one beside half a plan. */
static bool store_answer(const struct agent *agent)
{
    const size_t head = sizeof agent->answer->outcome;
    const char *bytes = (const char *)agent->answer;

    return pwrite(CHILD_ANSWER_FD, bytes + head, sizeof *agent->answer - head, (off_t)head) > 0 &&
           pwrite(CHILD_ANSWER_FD, bytes, head, 0) > 0;
}

static void report_fault(struct agent *agent, struct talk *talk, const char *cause)
{
    if (!talk->faulted)
        channel_send(agent->channel, "fault", json_pack("{so}", "cause", json_text(cause)));
    talk->faulted = true;
}

static void report_results(struct agent *agent, struct talk *talk)
{
    struct arena scratch = {0};
    const struct results_message report = {prober_results(agent->prober, &scratch), 0,
                                           prober_is_settled(agent->prober)};
    json_t *now = record_to_rows(results_message_fields, &report);
    const bool is_same = json_equal(now, talk->reported);
    json_t *body = is_same ? json_object() : json_copy(now);

    json_object_set_new(body, "poll", json_integer(talk->poll));
    channel_send(agent->channel, is_same ? "same" : "results", body);
    json_decref(talk->reported);
    talk->reported = now;
    talk->reported_settled = report.settled;
    arena_free(&scratch);
}

static void hand_over(void *context, enum purpose purpose, int fd)
{
    struct agent *agent = context;

    if (purpose == PURPOSE_RDMA)
        rail_prober_answer(&agent->prober->rails, fd);
    else
        agent_answer_bandwidth_test(agent, fd);
}

static bool start_answering(struct agent *agent, uint32_t node)
{
    const int listen_fds[] = {agent->probe_fd, agent->master_fd};

    agent->probe_fd = agent->master_fd = -1;
    if (!agent->responder.loop)
        responder_start(&agent->responder, &agent->loop, &agent->secret, hand_over, agent);
    agent->responder.node = node;
    for (size_t i = 0; i < COUNT_OF(listen_fds); i++)
        if (listen_fds[i] >= 0 && !responder_listen(&agent->responder, listen_fds[i]))
            return false;
    return true;
}

static bool start_probes(struct agent *agent, struct talk *talk, const json_t *message, struct error *error)
{
    struct peer_list peer_list;

    if (!record_from_json(&agent->arena, peer_list_fields, message, &peer_list, error) || peer_list.count < 2 ||
        agent->probing || !start_answering(agent, peer_list.items[0].node))
        return false;
    agent->prober = ARENA_NEW(&agent->arena, struct prober, 1);
    *agent->prober = (struct prober){&agent->arena,   &agent->loop,        &agent->secret,
                                     peer_list.items, peer_list.items + 1, peer_list.count - 1};
    agent_prepare_rails(agent, &agent->prober->rails);
    json_decref(talk->reported);
    talk->reported = NULL;
    talk->reported_settled = false;
    agent->probing = prober_start(agent->prober, session_has_flag(&agent->job, "torch"));
    return agent->probing;
}

static void stop_probes(struct agent *agent)
{
    prober_stop(agent->prober);
    agent->probing = false;
}

static bool take_bandwidth_test(struct agent *agent, struct talk *talk, const json_t *message, struct error *error)
{
    struct bandwidth_test_message bandwidth_test = {0};

    stop_probes(agent);
    if (!record_from_json(&agent->arena, bandwidth_test_message_fields, message, &bandwidth_test, error))
        return false;
    talk->deadline = now_ms() + bandwidth_test.slot_ms + 2 * (int64_t)agent->deadlines.reply;
    agent_bandwidth_test(agent, &bandwidth_test);
    return true;
}

/* Once it is stored, the node goes on with it even if this process dies. */
static bool accept_proposal(struct agent *agent, struct talk *talk, const json_t *message, struct error *error)
{
    struct proposal proposal;

    stop_probes(agent);
    if (!record_from_json(&agent->arena, proposal_fields, message, &proposal, error))
        return false;
    for (const struct variable *set = proposal.node.items; set < proposal.node.items + proposal.node.count; set++)
        if (!node_plan_assign(agent->answer, set->name, set->value, set->seen, set->rival))
            return FAIL(error, "its variables are longer than the limit of %d characters", NODE_PLAN_STRINGS);
    agent->answer->torch = proposal.torch;
    agent->answer->limit_plan = proposal.limit_plan;
    agent_store_resources(agent, &proposal);
    agent->answer->outcome = talk->proposed = proposal.outcome;
    if (!store_answer(agent))
        return FAIL(error, "it cannot store its plan");
    channel_send(agent->channel, "ready", NULL);
    talk->deadline = now_ms() + 2 * (int64_t)agent->deadlines.reply;
    return true;
}

static void take_verdict(struct agent *agent, struct talk *talk, enum outcome verdict)
{
    talk->verdict = agent->answer->outcome = verdict;
    if (verdict != talk->proposed)
        store_answer(agent);
    agent->responder.verdict = verdict;
    talk->deadline = now_ms() + agent->deadlines.reply;
    channel_send(agent->channel, "receipt", NULL);
}

static void take_message(struct agent *agent, struct talk *talk, const json_t *message)
{
    struct error error = {"it cannot start its probes"};
    bool fine = true;

    if (message_is(message, "verdict")) {
        take_verdict(agent, talk, json_get_number(message, "outcome", OUTCOME_STOP));
    } else if (message_is(message, "done")) {
        talk->done = true;
    } else if (message_is(message, "who")) {
        channel_send(agent->channel, "nodes",
                     json_pack("{so}", "list", json_text(environment_get(&agent->job, "SLURM_STEP_NODELIST"))));
    } else if (message_is(message, "probe") && !talk->faulted) {
        fine = start_probes(agent, talk, message, &error);
        talk->deadline = now_ms() + 2 * (int64_t)agent->deadlines.reply;
    } else if (message_is(message, "poll") && agent->probing) {
        talk->poll = (uint32_t)json_get_number(message, "poll", UINT32_MAX);
        talk->deadline = now_ms() + 2 * (int64_t)agent->deadlines.reply;
        report_results(agent, talk);
    } else if (message_is(message, "proposal")) {
        fine = accept_proposal(agent, talk, message, &error);
    } else if (message_is(message, "gauge")) {
        fine = take_bandwidth_test(agent, talk, message, &error);
    } else if (message_is(message, "placement")) {
        agent_send_placement(agent);
    }
    if (!fine)
        report_fault(agent, talk, error.text);
}

static void watch_probes(struct agent *agent, struct talk *talk)
{
    const int cause = agent->prober->local_errno ? agent->prober->local_errno : agent->responder.listener.local_errno;

    if (cause)
        report_fault(agent, talk, arena_format(&agent->arena, "it cannot probe: %s", strerror(cause)));
    else if (!talk->reported_settled && prober_is_settled(agent->prober))
        report_results(agent, talk);
}

/* A node that holds a proposal cannot give up alone: the others may have been told to go on with it. */
static void ask_peers(struct agent *agent, struct talk *talk, int64_t *next_question)
{
    if (agent->prober->verdict == (uint32_t)talk->proposed) {
        take_verdict(agent, talk, talk->proposed);
    } else if (agent->prober->verdict != OUTCOME_UNKNOWN) {
        talk->done = true;
    } else if (now_ms() >= *next_question) {
        prober_ask_verdict(agent->prober);
        *next_question = now_ms() + ASK_PEERS_EVERY_MS;
    }
}

static enum outcome converse(struct agent *agent, struct talk *talk)
{
    int64_t next_question = INT64_MAX;
    bool connected = true;

    while (!talk->done && now_ms() < talk->deadline) {
        loop_turn(&agent->loop, SMALLER(talk->deadline, next_question));
        for (json_t *message = NULL; (message = channel_receive(agent->channel)); json_decref(message))
            take_message(agent, talk, message);
        agent_report_resources(agent);
        if (agent->probing)
            watch_probes(agent, talk);

        const bool in_doubt = talk->proposed != OUTCOME_UNKNOWN && talk->verdict == OUTCOME_UNKNOWN;
        if (!in_doubt || next_question == INT64_MAX)
            next_question = in_doubt ? now_ms() + ASK_PEERS_EVERY_MS : INT64_MAX;
        if (in_doubt)
            ask_peers(agent, talk, &next_question);
        if (connected && agent->channel->state == CHANNEL_CLOSED) {
            connected = false;
            talk->deadline = now_ms() + (talk->proposed == OUTCOME_UNKNOWN ? 0 : agent->deadlines.reply / 3);
        }
    }
    json_decref(talk->reported);
    return talk->verdict;
}

static bool take_part(struct agent *agent, struct error *error)
{
    const struct agent_request *request = &agent->request;
    const struct join join = {protocol_version,     COMM_TUNE_VERSION,   request->node,   request->first_rank,
                              request->share.tasks, request->world_size, request->job_id, request->step_id};
    struct talk talk = {0};

    if (!secret_parse(environment_get(&agent->job, SESSION_ENV_SECRET), &agent->secret))
        return FAIL(error, "got a broken ticket");
    agent->channel = connect_to_coordinator(&agent->arena, &agent->loop, &agent->job, &agent->secret,
                                            now_ms() + agent->deadlines.reply, error);
    if (!agent->channel)
        return false;
    channel_send(agent->channel, "join", record_to_json(join_fields, &join));
    if (agent_read_inventory(agent, error))
        channel_send(agent->channel, "inventory", record_to_rows(inventory_fields, &agent->inventory));
    else
        report_fault(agent, &talk, error->text);
    talk.deadline = now_ms() + agent->deadlines.join + 2 * (int64_t)agent->deadlines.reply;
    return converse(agent, &talk) != OUTCOME_UNKNOWN || FAIL(error, "got no verdict from comm-tune's coordinator");
}

static void beat(void *context)
{
    if (send(CHILD_PARENT_FD, "", 1, MSG_NOSIGNAL | MSG_DONTWAIT) < 0)
        _exit(0); /* The parent is gone, and nobody is left to read the answer. */
    timer_set(context, HEARTBEAT_MS);
}

/* slurmstepd shields itself from the out-of-memory killer, and a user's process must not inherit that. */
static void become_ordinary(const struct environment *job)
{
    const char *folder = environment_get(job, SESSION_ENV_FOLDER);
    int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);

    if (fd >= 0)
        write_all(fd, "0", 1);
    close_fd(&fd);
    signal(SIGPIPE, SIG_IGN);
    raise_open_file_limit();
    /* Libraries look for some of their files in the job's folder. */
    if (folder && chdir(folder) != 0 && chdir("/") != 0)
        return;
}

static void find_place_in_step(struct agent *agent)
{
    const char *list = environment_get(&agent->job, "SLURM_STEP_NODELIST");
    struct strings nodes = {0};
    struct error ignored;

    if (!agent->request.is_part || !list || !hostlist_expand(&agent->arena, list, &nodes, &ignored))
        return;
    for (size_t i = nodes.count; i-- > 0;)
        if (streq(nodes.items[i], agent->request.node))
            agent->request.first_rank = (uint32_t)i;
}

static void release(struct agent *agent)
{
    prober_stop(agent->prober);
    responder_stop(&agent->responder);
    close_fd(&agent->probe_fd);
    close_fd(&agent->master_fd);
    if (agent->channel)
        channel_close(agent->channel);
    /* A thread that is stuck in a driver can hold the process's end up, but need not hold the link. */
    close(CHILD_PARENT_FD);
    if (workers_remain())
        _exit(0);
    watch_stop(&agent->heartbeat);
    loop_close(&agent->loop);
    arena_free(&agent->resources.arena);
    arena_free(&agent->arena);
}

int agent_main(void)
{
    struct agent agent = {.probe_fd = -1, .master_fd = -1, .loop.epoll = -1};
    struct error error = {"cannot start a timer"};

    agent.prober = ARENA_NEW(&agent.arena, struct prober, 1);
    if (!request_read(&agent.arena, &agent.request, sizeof agent.request, &agent.job, &error))
        return EXIT_BAD_REQUEST;
    become_ordinary(&agent.job);
    undo_log_restore(&agent.job);
    find_place_in_step(&agent);
    prepare_discovery(&agent.job);
    agent.deadlines = session_deadlines(&agent.job);
    agent.answer = ARENA_NEW(&agent.arena, struct node_plan, 1);

    const bool running =
        loop_open(&agent.loop, &error) && timer_open(&agent.heartbeat, &agent.loop, beat, &agent.heartbeat);
    if (running)
        timer_set(&agent.heartbeat, HEARTBEAT_MS);
    if (!running || !take_part(&agent, &error)) {
        agent.answer->outcome = OUTCOME_UNKNOWN;
        string_append(agent.answer->failure, sizeof agent.answer->failure, "%s %s", agent.request.node, error.text);
        store_answer(&agent);
    }
    release(&agent);
    return 0;
}
