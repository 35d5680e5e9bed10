#include "core/diagnose/ras.h"

#include "core/diagnose/sample/proc.h"
#include "core/runtime/text.h"
#include "core/util/clock.h"
#include "core/util/net/socket.h"
#include "core/util/os/file.h"

#include <poll.h>
#include <string.h>
#include <unistd.h>

enum { REPLY_MS = 1500, PAUSE_MS = 300 };

uint16_t find_ras_port(uint32_t pid)
{
    struct arena scratch = {0};
    const struct environment variables = read_process_environment(&scratch, pid);
    const char *address = environment_get(&variables, "NCCL_RAS_ADDR"), *colon = address ? strrchr(address, ':') : NULL;
    uint64_t port = RAS_PORT;

    if (colon)
        parse_number(colon + 1, UINT16_MAX, &port);
    arena_free(&scratch);
    return (uint16_t)port;
}

/* Adds what arrives, up to the end of a line or of the connection. */
static bool receive(int fd, struct text *reply, bool whole, int64_t deadline)
{
    char piece[16384];

    while (reply->length < MAX_RAS_REPLY && wait_for_fd(fd, POLLIN, deadline)) {
        const ssize_t size = recv(fd, piece, sizeof piece - 1, 0);

        if (size <= 0)
            return whole && size == 0;
        piece[size] = '\0';
        text_append(reply, piece);
        if (!whole && strchr(piece, '\n'))
            return true;
    }
    return false;
}

static bool command(int fd, const char *line, struct text *reply, bool is_last, int64_t deadline)
{
    reply->length = 0;
    return send_whole(fd, line, strlen(line), deadline) && receive(fd, reply, is_last, deadline) &&
           (is_last || starts_with(reply->string, "OK"));
}

/* A release without JSON, which is one before 2.28.7, is never asked for its status. */
static const char *ask(struct arena *arena, const struct address *host, uint16_t port)
{
    const int64_t deadline = now_ms() + REPLY_MS;
    struct text reply = text_new(arena);
    int fd = connect_to(host, port, NULL);
    const bool answered =
        fd >= 0 && wait_for_fd(fd, POLLOUT, deadline) && command(fd, "SET FORMAT json\n", &reply, false, deadline) &&
        command(fd, "TIMEOUT 1\n", &reply, false, deadline) && command(fd, "STATUS\n", &reply, true, deadline);

    close_fd(&fd);
    return answered ? reply.string : NULL;
}

struct ras_sample query_ras(struct arena *arena, struct address host, uint16_t port)
{
    const char *earlier = ask(arena, &host, port);

    if (!earlier || compare_ras_replies(arena, earlier, earlier).behind_count == 0)
        return (struct ras_sample){0};
    usleep(PAUSE_MS * 1000);

    const char *later = ask(arena, &host, port);
    return later ? compare_ras_replies(arena, earlier, later) : (struct ras_sample){0};
}
