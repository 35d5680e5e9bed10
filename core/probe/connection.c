#include "core/probe/connection.h"

#include "core/util/clock.h"

#include <errno.h>
#include <poll.h>
#include <string.h>

enum { CLIENT_LABEL = 0x63616c6c, SERVER_LABEL = 0x72657370, SIGNED_SIZE = offsetof(struct handshake, tag) };

struct handshake handshake_new(const struct secret *secret, const struct destination *to, enum purpose purpose,
                               uint32_t size)
{
    struct handshake hello = {
        .from = htonl(to->from), .to = htonl(to->to), .purpose = htonl(purpose), .size = htonl(size)};

    random_fill(hello.nonce, NONCE_SIZE);
    secret_tag(secret, CLIENT_LABEL, &hello, SIGNED_SIZE, hello.tag);
    return hello;
}

bool handshake_make_reply(const struct secret *secret, struct handshake *hello, uint32_t node, uint32_t verdict)
{
    if (!secret_check(secret, CLIENT_LABEL, hello, SIGNED_SIZE, hello->tag))
        return false;
    hello->to = hello->from;
    hello->from = htonl(node);
    hello->verdict = htonl(verdict);
    secret_tag(secret, SERVER_LABEL, hello, SIGNED_SIZE, hello->tag);
    return true;
}

bool handshake_is_reply(const struct secret *secret, const struct handshake *reply, const struct handshake *hello)
{
    return secret_check(secret, SERVER_LABEL, reply, SIGNED_SIZE, reply->tag) && reply->from == hello->to &&
           memcmp(reply->nonce, hello->nonce, NONCE_SIZE) == 0;
}

int connect_to_destination(const struct destination *to)
{
    return connect_to(&to->address, to->port, to->source.family == AF_UNSPEC ? NULL : &to->source);
}

struct call_error socket_error(const char *call, int fd)
{
    int code = errno;

    /* An ICMP error can wake a socket that is still connecting, and send(2) does not return that error. */
    if (code == 0 || code == EAGAIN)
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &code, &(socklen_t){sizeof code});
    return errno_error(call, code || wait_for_fd(fd, POLLRDHUP, 0) ? code : ETIMEDOUT);
}

bool is_local_error(int code)
{
    return code == EMFILE || code == ENFILE || code == ENOMEM || code == ENOBUFS || code == ENOSPC;
}

void connection_stop(struct connection *connection)
{
    if (watch_is_active(&connection->watch))
        reset_on_close(connection->watch.fd);
    watch_stop(&connection->watch);
}

static void end(struct connection *connection, enum result result, struct call_error error)
{
    connection_stop(connection);
    connection->result = result;
    connection->error = error;
    connection->ended(connection);
}

static void end_unconnected(struct connection *connection, struct call_error error)
{
    const uint32_t code = error.code;

    if (code == ECONNREFUSED || code == EHOSTUNREACH || code == EPERM || code == EACCES || code == ECONNRESET)
        end(connection, RESULT_REFUSED, error);
    else
        end(connection, code == ETIMEDOUT || code == 0 ? RESULT_SILENT : RESULT_NO_ROUTE, error);
}

/* The result so far is also the state: RESULT_SILENT while connecting, RESULT_NO_REPLY until the server's hello. */
static void advance(void *context)
{
    struct connection *own = context;
    const int fd = own->watch.fd;
    bool connected = true;

    errno = 0;
    if (own->result == RESULT_SILENT) {
        if (send(fd, &own->hello, sizeof own->hello, MSG_NOSIGNAL) != (ssize_t)sizeof own->hello) {
            end_unconnected(own, socket_error("connect", fd));
            return;
        }
        own->result = RESULT_NO_REPLY;
    } else if (own->result == RESULT_NO_REPLY) {
        connected = receive_part(fd, &own->reply, sizeof own->reply, &own->reply_size);
        if (own->reply_size == sizeof own->reply)
            own->result =
                handshake_is_reply(own->secret, &own->reply, &own->hello) ? RESULT_STALLED : RESULT_WRONG_NODE;
    } else if (own->to_send == 0) {
        connected = discard_filler(fd, &own->to_receive);
    }
    const bool sending = own->result == RESULT_STALLED && own->to_send > 0;

    if (!connected || (sending && !send_filler(fd, &own->to_send)))
        end(own, RESULT_NO_REPLY, socket_error(sending ? "send" : "recv", fd));
    else if (own->result == RESULT_WRONG_NODE)
        end(own, RESULT_WRONG_NODE, (struct call_error){0});
    else if (own->result == RESULT_STALLED && own->to_receive == 0)
        end(own, RESULT_PASSED, (struct call_error){0});
    else
        watch_change(&own->watch, sending && own->to_send > 0 ? EPOLLOUT : EPOLLIN);
}

void connection_start(struct connection *connection, struct loop *loop, const struct destination *to, uint32_t size)
{
    connection->hello = handshake_new(connection->secret, to, PURPOSE_PROBE, size);
    connection->to_send = connection->to_receive = size;
    if (!watch_start(&connection->watch, loop, connect_to_destination(to), EPOLLOUT, advance, connection))
        end_unconnected(connection, errno_error("connect", errno));
}
