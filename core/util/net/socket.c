#include "core/util/net/socket.h"

#include "core/util/clock.h"
#include "core/util/os/file.h"
#include "core/util/string.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { BACKLOG = 65535 };

bool port_range_parse(const char *text, struct port_range *range)
{
    char copy[16], *second = copy;
    uint64_t low = 0, high = 0;

    if (!text || !string_copy(copy, sizeof copy, text) || !parse_number(trim(strsep(&second, "-")), UINT16_MAX, &low) ||
        !parse_number(trim(second ? second : copy), UINT16_MAX, &high) || low == 0 || high < low)
        return false;
    *range = (struct port_range){(uint16_t)low, (uint16_t)high};
    return true;
}

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof value);
}

static int tcp_socket(int family)
{
    const int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd >= 0)
        set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    return fd;
}

static int bind_to_port(uint16_t port)
{
    int fd = tcp_socket(AF_INET6);
    const struct address any = {.family = fd >= 0 ? AF_INET6 : AF_INET};
    union socket_address local;

    if (fd >= 0)
        set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    else if ((fd = tcp_socket(AF_INET)) < 0)
        return -1;
    set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    if (bind(fd, &local.any, address_to_socket(&any, port, &local)) != 0)
        close_fd(&fd);
    return fd;
}

int listen_on_port(uint16_t port)
{
    int fd = bind_to_port(port);

    if (fd >= 0 && listen(fd, BACKLOG) != 0)
        close_fd(&fd);
    return fd;
}

/* With SO_REUSEADDR, a socket that does not listen keeps nobody else from the port. */
bool port_is_free(uint16_t port)
{
    const int fd = bind_to_port(port);

    return fd >= 0 && close(fd) == 0;
}

/* From the top down, since libraries fill their range from the bottom. */
int listen_in_range(struct port_range range)
{
    int fd = -1;

    for (int port = range.high; fd < 0 && port >= range.low; port--)
        fd = listen_on_port((uint16_t)port);
    return fd;
}

uint16_t socket_port(int fd)
{
    union socket_address local = {0};
    socklen_t size = sizeof local;

    getsockname(fd, &local.any, &size);
    return ntohs(local.any.sa_family == AF_INET ? local.v4.sin_port : local.v6.sin6_port);
}

int accept_connection(int listen_fd)
{
    return accept4(listen_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
}

int connect_to(const struct address *target, uint16_t port, const struct address *source)
{
    union socket_address address;
    int fd = tcp_socket(target->family);

    if (fd >= 0 && source && bind(fd, &address.any, address_to_socket(source, 0, &address)) != 0)
        close_fd(&fd);
    if (fd >= 0 && connect(fd, &address.any, address_to_socket(target, port, &address)) != 0 && errno != EINPROGRESS)
        close_fd(&fd);
    return fd;
}

static bool still_connected(ssize_t moved)
{
    return moved > 0 || (moved < 0 && (errno == EAGAIN || errno == EINTR));
}

bool receive_part(int fd, void *bytes, size_t size, size_t *received)
{
    const ssize_t got = recv(fd, (char *)bytes + *received, size - *received, MSG_DONTWAIT);

    *received += (size_t)LARGER(got, 0);
    return still_connected(got);
}

/* Never written, so it costs no memory. */
static char filler[1024 * 1024];

bool send_filler(int fd, size_t *left)
{
    const ssize_t sent = send(fd, filler, SMALLER(*left, sizeof filler), MSG_NOSIGNAL);

    *left -= (size_t)LARGER(sent, 0);
    return still_connected(sent);
}

bool discard_filler(int fd, size_t *left)
{
    const ssize_t got = recv(fd, filler, SMALLER(*left, sizeof filler), MSG_TRUNC);

    *left -= (size_t)LARGER(got, 0);
    return still_connected(got);
}

void reset_on_close(int fd)
{
    const struct linger at_once = {.l_onoff = 1};

    setsockopt(fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

struct address route_source(const struct address *target)
{
    enum { DISCARD_PORT = 9 };
    union socket_address address = {0};
    socklen_t size = sizeof address;
    int fd = socket(target->family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    const bool routed = fd >= 0 && connect(fd, &address.any, address_to_socket(target, DISCARD_PORT, &address)) == 0 &&
                        getsockname(fd, &address.any, &size) == 0;

    close_fd(&fd);
    return routed ? address_from_socket(&address.any) : (struct address){0};
}

struct address resolve_name(const char *name)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    struct addrinfo *found = NULL;

    if (getaddrinfo(name, NULL, &hints, &found) != 0)
        return (struct address){0};
    const struct address address = address_from_socket(found->ai_addr);
    freeaddrinfo(found);
    return address;
}

void raise_open_file_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

bool receive_whole(int fd, void *bytes, size_t size, int64_t deadline)
{
    size_t received = 0;

    while (received < size && receive_part(fd, bytes, size, &received) &&
           (received == size || wait_for_fd(fd, POLLIN, deadline)))
        continue;
    return received == size;
}

bool send_whole(int fd, const void *bytes, size_t size, int64_t deadline)
{
    for (size_t done = 0; done < size;) {
        const ssize_t sent = send(fd, (const char *)bytes + done, size - done, MSG_NOSIGNAL | MSG_DONTWAIT);

        if (sent < 0 && (errno != EAGAIN || !wait_for_fd(fd, POLLOUT, deadline)))
            return false;
        done += (size_t)LARGER(sent, 0);
    }
    return true;
}
