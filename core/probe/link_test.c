#include "core/probe/link_test.h"

#include "core/runtime/text.h"
#include "core/util/clock.h"
#include "core/util/os/file.h"
#include "core/util/string.h"

#include <errno.h>
#include <poll.h>

enum { MAX_PINGS = 16 };

static const struct transport *const transports[TRANSPORTS] = {
    [TRANSPORT_TCP] = &tcp_transport,
    [TRANSPORT_VERBS] = &verbs_transport,
    [TRANSPORT_LIBFABRIC] = &libfabric_transport,
};

/* The two messages of the setup, in network byte order. */
struct parameters {
    uint32_t transport, port, gid, stream_ms, stream_bytes, resolve_ms;
};

struct setup_status {
    _Alignas(uint64_t) uint8_t address[TRANSPORT_ADDRESS_SIZE];
    uint32_t status, code;
    char call[32];
};

const void *transport_discover(enum transport_id transport, struct arena *arena, struct rdma_inventory *rdma)
{
    return transports[transport]->discover(arena, rdma);
}

uint32_t rate_kbps(uint64_t bytes, int64_t us)
{
    return (uint32_t)SMALLER(8000 * bytes / (uint64_t)LARGER(us, 1), UINT32_MAX);
}

bool link_fail(struct transport_link *link, enum transport_status status, struct call_error error)
{
    link->result = (struct transport_result){status, error};
    return false;
}

bool link_send(struct transport_link *link, const void *bytes, size_t size)
{
    errno = 0;
    return send_whole(link->fd, bytes, size, link->deadline) ||
           link_fail(link, TRANSPORT_NO_REPLY, socket_error("send", link->fd));
}

bool link_receive(struct transport_link *link, void *bytes, size_t size)
{
    errno = 0;
    return receive_whole(link->fd, bytes, size, link->deadline) ||
           link_fail(link, TRANSPORT_NO_REPLY, socket_error("recv", link->fd));
}

/* Tells the other end how a step of the setup went here, and learns how it went there. True if both passed. */
static bool exchange_status(struct link_test *test, bool passed, struct setup_status *message)
{
    struct transport_link *link = &test->link;

    message->status = htonl(link->result.status);
    message->code = htonl(link->result.error.code);
    string_copy(message->call, sizeof message->call, passed ? "" : link->result.error.call);
    link->deadline = now_ms() + test->tester->settings.setup_timeout_ms + link->resolve_ms;
    if (!passed) {
        send_whole(link->fd, message, sizeof *message, link->deadline);
        return false;
    }
    if (!link_send(link, message, sizeof *message) || !link_receive(link, message, sizeof *message))
        return link_fail(link, TRANSPORT_UNTESTED, link->result.error);
    if (ntohl(message->status) == TRANSPORT_PASSED)
        return true;
    string_append(test->peer_call, sizeof test->peer_call, "%.*s", (int)sizeof message->call, message->call);
    return link_fail(link, ntohl(message->status) == TRANSPORT_UNREACHABLE ? TRANSPORT_UNREACHABLE : TRANSPORT_UNTESTED,
                     errno_error(test->peer_call, (int)ntohl(message->code)));
}

/* Both ends run this at the same time. */
static bool set_up(struct link_test *test, const struct transport *transport)
{
    const struct link_test_request *request = &test->request;
    struct transport_link *link = &test->link;
    struct setup_status message = {0};

    link->settings = &test->tester->settings;
    link->devices = test->tester->devices[request->transport];
    link->local = request->from;
    link->stream_ms = request->stream_ms;
    link->stream_bytes = request->stream_bytes;
    link->is_paced = request->is_paced;
    link->resolve_ms = request->resolve_ms;
    link->ping_ms = request->ping_ms;
    const bool ready = !transport->open || (exchange_status(test, transport->open(link, message.address), &message) &&
                                            exchange_status(test, transport->connect(link, message.address), &message));

    link->deadline = now_ms() + request->timeout_ms + 2 * (int64_t)request->stream_ms;
    return ready;
}

static bool authenticate(struct link_test *test)
{
    const struct link_test_request *request = &test->request;
    const struct {
        struct handshake hello;
        struct parameters parameters;
    } first = {handshake_new(test->tester->secret, &request->destination, PURPOSE_LINK_TEST, 0),
               {htonl(request->transport), htonl(request->to.port), htonl(request->to.gid), htonl(request->stream_ms),
                htonl(request->stream_bytes), htonl(request->resolve_ms)}};
    _Static_assert(sizeof first == sizeof first.hello + sizeof first.parameters, "the server reads no padding");
    struct transport_link *link = &test->link;
    struct handshake reply;

    link->deadline = now_ms() + request->timeout_ms;
    if (!link_send(link, &first, sizeof first))
        return link_fail(link, TRANSPORT_NO_REPLY, errno_error("connect", (int)link->result.error.code));
    return link_receive(link, &reply, sizeof reply) &&
           (handshake_is_reply(test->tester->secret, &reply, &first.hello) ||
            link_fail(link, TRANSPORT_NO_REPLY, errno_error("authentication", EACCES)));
}

/* A stream of a set time comes after several pings, which get a quarter of that time. */
static bool measure(struct transport_link *link, const struct transport *transport)
{
    const int pings = link->stream_bytes ? 0 : link->stream_ms ? MAX_PINGS : 1;
    const int64_t enough = now_ms() + link->stream_ms / 4;

    link->measurement.round_trip_ns = UINT32_MAX;
    for (int i = 0; i < pings && (i < 2 || now_ms() < enough); i++) {
        const int64_t sent = now_ns();

        if (!transport->ping(link))
            return false;
        link->measurement.round_trip_ns = (uint32_t)SMALLER(link->measurement.round_trip_ns, now_ns() - sent);
    }
    if (link->stream_ms && !transport->stream)
        return link_fail(link, TRANSPORT_UNTESTED, errno_error("stream", EOPNOTSUPP));
    return !link->stream_ms || transport->stream(link);
}

static void run_client(void *context)
{
    struct link_test *test = context;
    const struct transport *transport = transports[test->request.transport];
    struct transport_link *link = &test->link;

    if (authenticate(test)) {
        if (set_up(test, transport) && measure(link, transport))
            link->result = (struct transport_result){TRANSPORT_PASSED};
    } else if (transport->open) {
        link->result.status = TRANSPORT_UNTESTED; /* a failure of TCP says nothing about another transport */
    }
    if (transport->close)
        transport->close(link);
}

static void run_server(void *context)
{
    struct link_test *test = context;
    struct transport_link *link = &test->link;
    const uint32_t timeout_ms = test->tester->settings.setup_timeout_ms;
    struct parameters asked;

    link->deadline = now_ms() + timeout_ms;
    if (!link_receive(link, &asked, sizeof asked) || ntohl(asked.transport) >= TRANSPORTS)
        return;
    test->request =
        (struct link_test_request){.transport = ntohl(asked.transport),
                                   .from = {ntohl(asked.port), ntohl(asked.gid)},
                                   .stream_ms = ntohl(asked.stream_ms),
                                   .stream_bytes = ntohl(asked.stream_bytes),
                                   .timeout_ms = timeout_ms,
                                   .resolve_ms = SMALLER(ntohl(asked.resolve_ms), test->tester->settings.resolve_ms)};
    const struct transport *transport = transports[test->request.transport];

    if (set_up(test, transport))
        transport->serve(link);
    /* The client closes first: a reset from this end could overtake the last message. */
    wait_for_fd(link->fd, POLLRDHUP, link->deadline + timeout_ms);
    if (transport->close)
        transport->close(link);
}

/* Only the loop's thread closes the socket, so that link_test_stop can use it. */
static void finish(void *context)
{
    struct link_test *test = context;
    struct call_error *error = &test->link.result.error;
    struct arena *arena = test->tester->arena;

    reset_on_close(test->link.fd);
    close_fd(&test->link.fd);
    if (error->call == test->peer_call)
        error->call = arena_format(arena, "the peer's %s", printable(arena, test->peer_call));
    if (test->ended)
        test->ended(test);
}

static void start_worker(struct link_test *test, void (*run)(void *))
{
    if (loop_worker_start(&test->worker, test->tester->loop, run, finish, test))
        return;
    link_fail(&test->link, TRANSPORT_UNTESTED, errno_error("pthread_create", errno));
    finish(test);
}

void link_test_start(struct link_test *test)
{
    test->peer_call[0] = '\0';
    test->link = (struct transport_link){.fd = connect_to_destination(&test->request.destination)};
    if (test->link.fd >= 0) {
        start_worker(test, run_client);
        return;
    }
    const bool is_fault = test->request.transport == TRANSPORT_TCP && !is_local_error(errno);

    link_fail(&test->link, is_fault ? TRANSPORT_UNREACHABLE : TRANSPORT_UNTESTED, errno_error("connect", errno));
    finish(test);
}

void link_test_stop(const struct link_test *test)
{
    if (loop_worker_is_running(&test->worker))
        shutdown(test->link.fd, SHUT_RDWR);
}

void link_test_serve(const struct link_tester *tester, int fd)
{
    struct link_test *test = ARENA_NEW(tester->arena, struct link_test, 1);

    *test = (struct link_test){.tester = tester, .link.fd = fd};
    start_worker(test, run_server);
}
