/* What arrives on a socket. In a binary input, the first byte chooses who reads the rest. */
#include "tests/fuzz/fuzz.h"

#include "core/probe/responder.h"
#include "core/rpc/server.h"
#include "core/spawn/failure_report.h"
#include "core/spawn/session_env.h"
#include "core/spawn/spawn.h"
#include "core/util/clock.h"
#include "core/util/os/file.h"
#include "lib/bootstrap.h"

enum { TIMEOUT_MS = 10000 };

struct input {
    const uint8_t *bytes;
    size_t size;
};

/* Past the end of the input, the bytes are 0. */
static uint8_t take_byte(struct input *input)
{
    return input->size > 0 ? (input->size--, *input->bytes++) : 0;
}

/* A message is long, so the input only changes it: a count, and then two bytes of offset and a value for each. */
static void change(struct input *input, void *message, size_t size)
{
    for (size_t count = take_byte(input) % 16; count > 0; count--) {
        const size_t low = take_byte(input), at = (low | (size_t)take_byte(input) << 8) % size;
        const uint8_t value = take_byte(input);

        /* One value fills the rest, so that no string has an end. */
        memset((uint8_t *)message + at, value, value == 0x7f ? size - at : 1);
    }
}

static void send_messages(struct input *input, int fd, enum message_kind first, int rank)
{
    for (size_t i = 0, count = take_byte(input) % 4; i < count; i++) {
        struct message message = {.kind = first + 2 * i, .rank = rank, .node = "n1"};

        change(input, &message, sizeof message);
        write_all(fd, &message, sizeof message - (take_byte(input) == 1));
    }
    shutdown(fd, SHUT_WR);
}

static void check_result(const struct message *result)
{
    assert(memchr(result->error.message, '\0', sizeof result->error.message));
    assert(memchr(result->error.node, '\0', sizeof result->error.node));
}

static void run_root(struct input *input, struct bootstrap *bootstrap)
{
    enum { RANKS = 4, SLOTS = 2 * RANKS };
    struct root_sockets *server = &bootstrap->server;
    struct socket_pair pairs[RANKS];

    *server = (struct root_sockets){.size = RANKS,
                                    .sockets = must_have(calloc(SLOTS, sizeof *server->sockets)),
                                    .peers = must_have(calloc(SLOTS, sizeof *server->peers)),
                                    .slot_count = SLOTS,
                                    .deadline = INT64_MAX};
    for (size_t slot = 0; slot < SLOTS; slot++)
        server->sockets[slot] = (struct pollfd){-1, POLLIN};
    for (int i = 0; i < RANKS; i++) {
        pairs[i] = open_socket_pair();
        server->sockets[RANKS + i].fd = pairs[i].product;
        send_messages(input, pairs[i].peer, MESSAGE_HELLO, i);
    }
    for (int turn = 0; turn < 4; turn++)
        root_sockets_poll(server, 0);

    const struct message result = root_end_phase(bootstrap, MESSAGE_COMM_READY);
    check_result(&result);
    assert(result.error.status != COMMTUNE_OK && result.error.rank >= 0 && result.error.rank < RANKS);
    root_sockets_close(server);
    for (size_t i = 0; i < RANKS; i++)
        close_fd(&pairs[i].peer);
}

static int deliver_root_info(void *context, void *bytes, size_t size)
{
    *(struct root_info *)bytes = (struct root_info){.version = 1, .address_count = 1};
    change(context, bytes, size);
    return 0;
}

static int is_delivered(void *context)
{
    (void)context;
    return 1;
}

static void run_non_root(struct input *input, struct bootstrap *bootstrap)
{
    struct socket_pair pair = open_socket_pair();

    next_connection = pair.product;
    send_messages(input, pair.peer, MESSAGE_ACK, 0);
    bootstrap->deadline = now_ms() + TIMEOUT_MS;

    const struct message result = non_root_end_phase(bootstrap, MESSAGE_GPU_READY);
    check_result(&result);
    close_fd(&bootstrap->fd);
    close_fd(&next_connection);
    close_fd(&pair.peer);
}

/* libcommtune's messages, as rank 0 or another rank reads them; or the variables that locate a missing rank. */
TARGET(bootstrap)
{
    struct input input = {(uint8_t *)text, size};
    const uint8_t reader = take_byte(&input) % 3;
    const commtune_bootstrap_transport transport = {reader, 4, &input, deliver_root_info, is_delivered};
    struct bootstrap bootstrap = {.transport = &transport, .error = &(commtune_error){0}, .fd = -1};
    char node[64];

    if (reader == 0) {
        run_root(&input, &bootstrap);
    } else if (reader == 1) {
        run_non_root(&input, &bootstrap);
    } else {
        text++;
        setenv("SLURM_STEP_TASKS_PER_NODE", next_line(&text), 1);
        setenv("SLURM_STEP_NODELIST", next_line(&text), 1);
        node_of_rank(&transport, (int)size, node, sizeof node);
        unsetenv("SLURM_STEP_TASKS_PER_NODE");
        unsetenv("SLURM_STEP_NODELIST");
    }
}

static void send_handshake(struct input *input, int fd, const struct handshake *valid, bool *is_valid)
{
    struct handshake sent = *valid;

    change(input, &sent, sizeof sent);
    *is_valid = memcmp(&sent, valid, sizeof sent) == 0;
    write_all(fd, &sent, sizeof sent);
    write_all(fd, input->bytes, input->size);
    shutdown(fd, SHUT_WR);
}

static void run_until_closed(struct loop *loop, int peer)
{
    while (!wait_for_fd(peer, POLLRDHUP, 0))
        if (!loop_turn(loop, now_ms() + TIMEOUT_MS))
            abort();
}

static void run_responder(struct input *input, const struct link_tester *tester, const struct handshake *hello,
                          struct socket_pair *pair)
{
    struct responder responder = {.tester = tester};
    struct handshake received;
    bool is_valid = false;

    send_handshake(input, pair->peer, hello, &is_valid);
    responder_open(&responder, tester->loop, tester->secret);
    recv(pair->product, &received, sizeof received, 0);

    const bool admitted = responder.listener.admit(&responder, pair->product, &received);
    assert(admitted == is_valid);
    if (!admitted)
        close_fd(&pair->product);
    run_until_closed(tester->loop, pair->peer);
    responder_stop(&responder);
}

static void ignore_end(struct connection *connection)
{
    (void)connection;
}

static void run_client(struct input *input, const struct link_tester *tester, struct handshake reply,
                       const struct socket_pair *pair)
{
    const uint8_t choices = take_byte(input);
    struct connection connection = {.secret = tester->secret, .ended = ignore_end};
    struct link_test test = {tester,
                             {.transport = (choices & 3) % TRANSPORTS,
                              .stream_ms = choices & 4,
                              .stream_bytes = choices & 8,
                              .timeout_ms = TIMEOUT_MS}};
    bool is_valid = false;

    handshake_make_reply(tester->secret, &reply, 0, 0);
    send_handshake(input, pair->peer, &reply, &is_valid);
    next_connection = pair->product;
    if (ntohl(reply.purpose) == PURPOSE_PROBE)
        connection_start(&connection, tester->loop, &test.request.destination, ntohl(reply.size));
    else
        link_test_start(&test);
    run_until_closed(tester->loop, pair->peer);
    if (ntohl(reply.purpose) == PURPOSE_PROBE)
        assert((connection.result == RESULT_PASSED) == (is_valid && input->size >= ntohl(reply.size)));
    else
        assert(is_valid || test.link.result.status != TRANSPORT_PASSED);
    for (const char *at = test.link.result.error.call; at && *at; at++)
        assert((unsigned char)*at >= ' ');
}

/* The handshake of a probe or a link test, and what follows it, as either end reads them. */
TARGET(probe) /* NOLINT(readability-non-const-parameter): all targets have one type */
{
    static const struct secret secret;
    struct input input = {(uint8_t *)text, size};
    const uint8_t choices = take_byte(&input);
    const struct handshake hello = handshake_new(&secret, &(struct destination){0}, choices & 1, choices >> 2);
    struct socket_pair pair = open_socket_pair();
    struct loop loop;
    const struct link_tester tester = {&arena, &loop, &secret, .settings.setup_timeout_ms = TIMEOUT_MS};

    if (!loop_open(&loop, &error))
        abort();
    if (choices & 2)
        run_client(&input, &tester, hello, &pair);
    else
        run_responder(&input, &tester, &hello, &pair);
    close_fd(&pair.peer);
    loop_close(&loop);
}

static void run_until_idle(struct loop *loop)
{
    while (wait_for_fd(loop->epoll, POLLIN, 0))
        loop_turn(loop, INT64_MAX);
}

static void admit_node(struct server *server, struct socket_pair *pair)
{
    struct hello first;

    run_until_idle(server->loop);
    if (recv(pair->product, &first, sizeof first, 0) != sizeof first ||
        !server->listener.admit(server, pair->product, &first))
        close_fd(&pair->product);
    run_until_idle(server->loop);
}

static void send_failure_report(struct server *server, const char *changes)
{
    struct socket_pair pair = open_socket_pair();
    struct {
        struct failure_report_header header;
        struct failure_report report;
    } message = {.report = {.tasks = htonl(1), .world_size = htonl(3), .node = "n3"}};

    memcpy(message.header.magic, FAILURE_REPORT_MAGIC, sizeof message.header.magic);
    memcpy(message.header.token, failure_token(server->secret).text, sizeof message.header.token);
    change(&(struct input){(const uint8_t *)changes, strlen(changes)}, &message, sizeof message);
    write_all(pair.peer, &message, sizeof message);
    admit_node(server, &pair);
    close_fd(&pair.peer);
}

/* A JSON list of nodes. Each is the list of its agent's messages, or else a string that changes its failure report. */
TARGET(session)
{
    static const struct secret secret;
    struct loop loop;
    struct server server = {&arena,
                            &loop,
                            &secret,
                            &(const struct handler){0},
                            .member_size = sizeof(struct member),
                            .cancelled = &(const bool){false}};
    json_t *nodes = json_loadb(text, size, 0, NULL), *node = NULL;
    size_t index = 0;

    if (!loop_open(&loop, &error))
        abort();
    server_open(&server, -1);
    json_array_foreach (nodes, index, node) {
        if (json_is_string(node)) {
            send_failure_report(&server, json_string_value(node));
            continue;
        }
        struct socket_pair pair = open_socket_pair();
        struct channel agent;

        next_connection = pair.peer;
        channel_connect(&agent, &loop, &secret, &(struct address){0}, 0);
        admit_node(&server, &pair);
        for (size_t i = 0; json_is_object(json_array_get(node, i)); i++)
            channel_send_text(&agent, json_compact(&arena, json_incref(json_array_get(node, i))));
        run_until_idle(&loop);
        channel_close(&agent);
    }
    run_until_idle(&loop);
    server_wait_for_joins(&server, 0);

    size_t failed = 0;
    for (size_t i = 0; i < server.member_count; i++)
        failed += member_has_failed(server.members[i]);
    assert(failed == server.failed_count);
    server_close(&server);
    loop_close(&loop);
    json_decref(nodes);
}

/* What the helper sends to the process that started it: a node's plan, or the session's variables. */
TARGET(helper_link)
{
    static struct node_plan plan;
    struct socket_pair pair = open_socket_pair();

    write_all(pair.peer, text, size);
    close_fd(&pair.peer);
    if (starts_with(text, SESSION_ENV_PREFIX))
        receive_session_env(pair.product, now_ms() + TIMEOUT_MS);
    else if (!receive_plan(pair.product, &plan, now_ms() + TIMEOUT_MS))
        assert(plan.outcome == OUTCOME_UNKNOWN);
    session_env_remove(&process_environment);
    close_fd(&pair.product);
}
