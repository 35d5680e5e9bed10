#include "core/task/exit_status.h"

#include "core/util/clock.h"
#include "core/util/net/socket.h"
#include "core/util/os/file.h"

#include <poll.h>
#include <stdio.h>
#include <sys/un.h>
#include <unistd.h>

enum { TIMEOUT_MS = 500 };

static int open_socket(const char *name, struct sockaddr_un *address, socklen_t *size)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    const int length = snprintf(address->sun_path + 1, sizeof address->sun_path - 1, "comm-tune/%.32s/exits", name);

    *size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
    return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

bool exit_status_send(const char *socket_name, struct exit_status status)
{
    struct sockaddr_un address;
    socklen_t size = 0;
    int fd = open_socket(socket_name, &address, &size);
    const bool taken = fd >= 0 && connect(fd, (struct sockaddr *)&address, size) == 0 &&
                       send(fd, &status, sizeof status, MSG_NOSIGNAL) > 0 &&
                       wait_for_fd(fd, POLLRDHUP, now_ms() + TIMEOUT_MS);

    close_fd(&fd);
    return taken;
}

int exit_status_listen(const char *socket_name)
{
    struct sockaddr_un address;
    socklen_t size = 0;
    int fd = open_socket(socket_name, &address, &size);

    if (fd >= 0 && (bind(fd, (struct sockaddr *)&address, size) != 0 || listen(fd, SOMAXCONN) != 0))
        close_fd(&fd);
    return fd;
}

int exit_status_accept(int listen_fd, struct exit_status *status)
{
    struct ucred peer;
    int fd = accept_connection(listen_fd);

    if (fd >= 0 &&
        (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) != 0 ||
         (peer.uid != 0 && peer.uid != geteuid()) || !receive_whole(fd, status, sizeof *status, now_ms() + TIMEOUT_MS)))
        close_fd(&fd);
    return fd;
}
