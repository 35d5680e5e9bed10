#include "core/util/net/local_socket.h"

#include "core/util/os/file.h"

#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static int open_socket(const char *name, bool listens)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const int length = snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "comm-tune/%.96s", name);
    const socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd >= 0 && (listens ? bind(fd, (struct sockaddr *)&address, size) != 0 || listen(fd, SOMAXCONN) != 0
                            : connect(fd, (struct sockaddr *)&address, size) != 0))
        close_fd(&fd);
    return fd;
}

int local_listen(const char *name)
{
    return open_socket(name, true);
}

int local_connect(const char *name)
{
    return open_socket(name, false);
}

uid_t peer_uid(int fd)
{
    struct ucred peer;
    socklen_t size = sizeof peer;

    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 ? peer.uid : (uid_t)-1;
}

bool peer_is_own_user(int fd)
{
    return peer_uid(fd) == geteuid();
}
