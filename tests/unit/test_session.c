/* Both sides of a session in one process, over loopback. */
#include "tests/unit/fixture.h"

#include "core/rpc/client.h"
#include "core/rpc/server.h"
#include "core/runtime/environment_list.h"
#include "core/spawn/session_env.h"
#include "core/util/clock.h"

enum { NODES = 2, LONG_MS = 10000, SHORT_MS = 50 };

static struct loop loop;
static struct secret secret;
static struct environment job;
static struct server server;
static bool cancelled;
static size_t pings;

static struct node_side {
    struct client client;
    enum outcome stored, peer_says;
    bool refuses;
    size_t questions;
} nodes[NODES];

static void take_ping(void *member, const json_t *message)
{
    struct join parsed;

    pings += member_read(member, &arena, join_fields, message, &parsed);
}

static void take_proposal(void *context, const json_t *message)
{
    struct node_side *node = context;

    (void)message;
    if (node->refuses)
        client_fail(&node->client, "no room");
    else
        client_ready(&node->client, OUTCOME_PLAN);
}

static void decided(void *context)
{
    struct node_side *node = context;

    node->stored = node->client.verdict;
}

static enum outcome peer_verdict(void *context, bool ask)
{
    struct node_side *node = context;

    node->questions += ask;
    return node->questions ? node->peer_says : OUTCOME_UNKNOWN;
}

static int open_server(void **state)
{
    static const struct handler handlers[] = {{"ping", take_ping}, {0}};
    struct error error;
    const int fd = listen_on_port(0);
    char *block = arena_format(&arena, SESSION_ENV_PORT "=%u " SESSION_ENV_ADDRESSES "=127.0.0.1", socket_port(fd));
    const size_t size = strlen(block) + 1;

    (void)state;
    *strchr(block, ' ') = '\0';
    job = environment_from_block(&arena, block, size);
    random_fill(&secret, sizeof secret);
    memset(nodes, 0, sizeof nodes);
    cancelled = false;
    pings = 0;
    server = (struct server){.arena = &arena,
                             .loop = &loop,
                             .secret = &secret,
                             .handlers = handlers,
                             .member_size = sizeof(struct member),
                             .reply_ms = LONG_MS,

                             .cancelled = &cancelled};
    return !(loop_open(&loop, &error) && server_open(&server, fd));
}

static int close_server(void **state)
{
    for (size_t i = 0; i < NODES; i++)
        if (nodes[i].client.channel)
            channel_close(nodes[i].client.channel);
    server_close(&server);
    loop_close(&loop);
    return free_arena(state);
}

static bool join_as(size_t node, struct join join, const struct secret *key, struct error *error)
{
    static const struct handler handlers[] = {{"proposal", take_proposal}, {0}};

    nodes[node].client = (struct client){.arena = &arena,
                                         .loop = &loop,
                                         .secret = key,
                                         .job = &job,
                                         .reply_ms = LONG_MS,
                                         .handlers = handlers,
                                         .decided = decided,
                                         .peer_verdict = peer_verdict,
                                         .context = &nodes[node]};
    return client_join(&nodes[node].client, &join, error);
}

static struct join join_of(size_t node)
{
    return (struct join){protocol_version, "1.0", node ? "n2" : "n1", (uint32_t)node, 1, NODES};
}

#define TURN_UNTIL(condition)                                   \
    for (const int64_t end = now_ms() + LONG_MS; !(condition);) \
    assert_true(loop_turn(&loop, end))

static void join(size_t node)
{
    const size_t before = server.member_count;
    struct error error;

    assert_true(join_as(node, join_of(node), &secret, &error));
    TURN_UNTIL(server.member_count > before);
}

static void join_all(void)
{
    join(1);
    join(0);
    assert_true(server_wait_for_joins(&server, 0));
}

static void send_from(size_t node, const char *type, json_t *body)
{
    channel_send(nodes[node].client.channel, type, body);
}

/* The loop is shared, so a client runs from its channel's callback while the server waits. */
static void step_client(void *client)
{
    struct loop idle = {.epoll = -1}; /* a turn of it handles no event, and returns at once */

    ((struct client *)client)->loop = &idle;
    client_turn(client);
    ((struct client *)client)->loop = &loop;
}

static void run_client(size_t node)
{
    nodes[node].client.channel->changed = step_client;
    nodes[node].client.channel->context = &nodes[node].client;
}

static bool propose(void)
{
    static const char *const proposals[NODES] = {"{\"type\":\"proposal\"}", "{\"type\":\"proposal\"}"};

    return server_propose(&server, proposals);
}

static void commit_first_phase(void)
{
    join_all();
    run_client(0);
    run_client(1);
    assert_true(propose());
}

/* The node's channel closes as if the coordinator had died. */
static void finish_without_server(size_t node)
{
    nodes[node].client.channel->changed = NULL;
    channel_close(&server.members[node]->channel);
    while (client_turn(&nodes[node].client))
        continue;
}

static bool never_answers(const struct member *member)
{
    return !member;
}

TEST(a_session_is_complete_with_all_tasks_and_sorted_by_rank)
{
    join(1);
    assert_false(server_wait_for_joins(&server, now_ms() + SHORT_MS));
    join(0);
    assert_true(server_wait_for_joins(&server, 0));
    assert_string_equal(server.members[0]->join.node, "n1");
    assert_string_equal(server.members[1]->join.node, "n2");
}

TEST(a_join_without_tasks_or_after_the_last_is_disconnected)
{
    struct error error;

    assert_true(join_as(0, (struct join){protocol_version, "1.0", "n1"}, &secret, &error));
    TURN_UNTIL(nodes[0].client.channel->state == CHANNEL_CLOSED);
    channel_close(nodes[0].client.channel);
    join_all();
    channel_close(nodes[0].client.channel);
    assert_true(join_as(0, join_of(0), &secret, &error));
    TURN_UNTIL(nodes[0].client.channel->state == CHANNEL_CLOSED);
    assert_int_equal(server.member_count, NODES);
}

TEST(a_wrong_secret_never_becomes_a_connection)
{
    struct error error;

    assert_false(join_as(0, join_of(0), &(struct secret){0}, &error));
    assert_contains(error.text, "connect to 127.0.0.1 port");
    assert_contains(error.text, "Connection reset");
    assert_int_equal(server.connection_count, 0);
}

TEST(a_message_with_a_wrong_tag_is_a_fault)
{
    join_all();
    nodes[1].client.channel->sent++;
    send_from(1, "ping", NULL);
    TURN_UNTIL(server.failed_count == 1);
    assert_contains(server.members[1]->fault, "corrupt");
    assert_int_equal(pings, 0);
}

TEST(another_protocol_is_a_fault_and_still_gets_the_verdict)
{
    struct join other = join_of(0);
    struct error error;

    other.protocol++;
    assert_true(join_as(0, other, &secret, &error));
    send_from(0, "ping", NULL);
    TURN_UNTIL(server.member_count == 1);
    assert_contains(server.members[0]->fault, "version 1.0");
    run_client(0);
    server_announce(&server, OUTCOME_UNCHANGED);
    assert_int_equal(nodes[0].stored, OUTCOME_UNCHANGED);
    assert_int_equal(pings, 0);
}

TEST(unknown_and_out_of_order_messages_are_ignored)
{
    join_all();
    send_from(0, "of-a-later-release", NULL);
    send_from(0, "ready", NULL);
    send_from(0, "receipt", NULL);
    send_from(0, "join", record_to_json(join_fields, &(struct join){.tasks = 1}));
    send_from(0, "ping", NULL);
    TURN_UNTIL(pings == 1);
    assert_int_equal(server.members[0]->state, MEMBER_JOINED);
    assert_int_equal(server.member_count, NODES);
    assert_int_equal(server.failed_count, 0);

    server_broadcast(&server, "of-a-later-release", NULL);
    run_client(0);
    run_client(1);
    assert_true(propose());
}

TEST(a_malformed_message_is_a_fault)
{
    join_all();
    send_from(0, "ping", json_pack("{ss}", "tasks", "many"));
    assert_false(server_collect(&server, never_answers));
    assert_contains(server.members[0]->fault, "\"tasks\"");
    assert_false(member_has_failed(server.members[1]));
}

TEST(a_member_that_disconnects_is_lost_and_the_others_can_go_on)
{
    join_all();
    channel_close(nodes[0].client.channel);
    assert_false(server_collect(&server, never_answers));
    assert_true(server.members[0]->lost && !server.members[1]->lost);
    server_remove_failed(&server);
    assert_int_equal(server.member_count, 1);
    assert_int_equal(server.failed_count, 0);
    assert_string_equal(server.members[0]->join.node, "n2");
}

TEST(a_member_that_times_out_is_lost)
{
    join_all();
    server.reply_ms = SHORT_MS;
    assert_false(server_collect(&server, never_answers));
    assert_true(server.members[0]->lost && server.members[1]->lost);
}

TEST(cancelling_blames_no_member)
{
    join_all();
    cancelled = true;
    assert_false(server_collect(&server, never_answers));

    assert_int_equal(server.failed_count, 0);
}

TEST(a_client_ends_without_a_verdict_on_timeout_or_disconnection)
{
    join_all();
    nodes[0].client.reply_ms = SHORT_MS;
    client_expect(&nodes[0].client, 0);
    while (client_turn(&nodes[0].client))
        continue;
    assert_false(nodes[0].client.disconnected);
    finish_without_server(1);
    assert_true(nodes[1].client.disconnected);
    assert_int_equal(nodes[0].stored + nodes[1].stored + nodes[1].questions, 0);
}

TEST(no_node_has_a_verdict_before_all_are_ready)
{
    commit_first_phase();
    assert_int_equal(nodes[0].stored + nodes[1].stored, OUTCOME_UNKNOWN);
    server_announce(&server, OUTCOME_PLAN);
    TURN_UNTIL(nodes[0].client.done && nodes[1].client.done);
    assert_true(nodes[0].stored == OUTCOME_PLAN && nodes[1].stored == OUTCOME_PLAN);
}

TEST(one_refusal_aborts_the_commit_on_every_node)
{
    join_all();
    nodes[1].refuses = true;
    run_client(0);
    run_client(1);
    assert_false(propose());
    assert_string_equal(server.members[1]->fault, "no room");
    server_announce(&server, OUTCOME_UNCHANGED);
    assert_true(nodes[0].stored == OUTCOME_UNCHANGED && nodes[1].stored == OUTCOME_UNCHANGED);
}

TEST(a_ready_member_that_disconnects_is_not_lost_and_its_peers_stay_to_answer_it)
{
    commit_first_phase();
    channel_close(nodes[1].client.channel);
    server_announce(&server, OUTCOME_PLAN);
    assert_int_equal(server.failed_count, 0);
    nodes[0].client.reply_ms = 900;
    finish_without_server(0);
    assert_int_equal(nodes[0].stored, OUTCOME_PLAN);
    assert_false(nodes[0].client.done);
}

TEST(a_client_that_misses_the_verdict_asks_its_peers)
{
    commit_first_phase();
    nodes[0].peer_says = OUTCOME_PLAN;
    nodes[1].peer_says = OUTCOME_UNCHANGED;
    nodes[0].client.reply_ms = nodes[1].client.reply_ms = 900;
    finish_without_server(0);
    finish_without_server(1);
    assert_int_equal(nodes[0].stored, OUTCOME_PLAN);
    assert_true(nodes[1].client.done && nodes[1].stored == OUTCOME_UNKNOWN);
}

#define SESSION(name) cmocka_unit_test_setup_teardown(name, open_server, close_server)
RUN(SESSION(a_session_is_complete_with_all_tasks_and_sorted_by_rank),
    SESSION(a_join_without_tasks_or_after_the_last_is_disconnected), SESSION(a_wrong_secret_never_becomes_a_connection),
    SESSION(a_message_with_a_wrong_tag_is_a_fault), SESSION(another_protocol_is_a_fault_and_still_gets_the_verdict),
    SESSION(unknown_and_out_of_order_messages_are_ignored), SESSION(a_malformed_message_is_a_fault),
    SESSION(a_member_that_disconnects_is_lost_and_the_others_can_go_on), SESSION(a_member_that_times_out_is_lost),
    SESSION(cancelling_blames_no_member), SESSION(a_client_ends_without_a_verdict_on_timeout_or_disconnection),
    SESSION(no_node_has_a_verdict_before_all_are_ready), SESSION(one_refusal_aborts_the_commit_on_every_node),
    SESSION(a_ready_member_that_disconnects_is_not_lost_and_its_peers_stay_to_answer_it),
    SESSION(a_client_that_misses_the_verdict_asks_its_peers))
