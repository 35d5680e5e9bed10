#include "core/task/exit_status.h"

#include "core/util/clock.h"
#include "core/util/net/local_socket.h"
#include "core/util/net/socket.h"
#include "core/util/os/file.h"

#include <poll.h>
#include <stdio.h>

enum { TIMEOUT_MS = 500 };

static const char *full_name(const char *socket_name)
{
    static char name[48];

    snprintf(name, sizeof name, "%.32s/exits", socket_name);
    return name;
}

bool exit_status_send(const char *socket_name, uid_t user, struct exit_status status)
{
    int fd = local_connect(full_name(socket_name));
    const bool taken = fd >= 0 && peer_uid(fd) == user && send(fd, &status, sizeof status, MSG_NOSIGNAL) > 0 &&
                       wait_for_fd(fd, POLLRDHUP, now_ms() + TIMEOUT_MS);

    close_fd(&fd);
    return taken;
}

int exit_status_listen(const char *socket_name)
{
    return local_listen(full_name(socket_name));
}

int exit_status_accept(int listen_fd, struct exit_status *status)
{
    int fd = accept_connection(listen_fd);

    if (fd >= 0 && ((peer_uid(fd) != 0 && !peer_is_own_user(fd)) ||
                    !receive_whole(fd, status, sizeof *status, now_ms() + TIMEOUT_MS)))
        close_fd(&fd);
    return fd;
}
