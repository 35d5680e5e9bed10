#include "core/spawn/failure_report.h"

#include "core/spawn/session_env.h"
#include "core/util/clock.h"
#include "core/util/os/file.h"
#include "core/util/string.h"

#include <poll.h>
#include <string.h>

enum { MAX_ADDRESSES = 40, TIMEOUT_MS = 700 };

static size_t connect_to_all(const struct environment *job, struct pollfd *sockets)
{
    const uint16_t port = (uint16_t)environment_number(job, SESSION_ENV_PORT, UINT16_MAX, 0);
    const char *list = environment_get(job, SESSION_ENV_ADDRESSES);
    struct address_text item;
    struct address address;
    size_t count = 0;

    while (count < MAX_ADDRESSES && list_next(&list, ",", item.text, sizeof item.text))
        if (address_parse(item.text, &address) && (sockets[count].fd = connect_to(&address, port, NULL)) >= 0)
            sockets[count++].events = POLLOUT;
    return count;
}

static void deliver(struct pollfd *sockets, size_t count, const void *message, size_t size)
{
    const int64_t deadline = now_ms() + TIMEOUT_MS;
    char confirmation = 0;

    for (size_t open = count; open > 0 && !confirmation && now_ms() < deadline;) {
        if (poll(sockets, count, ms_until(deadline)) <= 0)
            continue;
        for (struct pollfd *socket = sockets; socket < sockets + count; socket++) {
            if (socket->revents == POLLOUT && send(socket->fd, message, size, MSG_NOSIGNAL) == (ssize_t)size) {
                socket->events = POLLIN;
            } else if (socket->revents) {
                recv(socket->fd, &confirmation, sizeof confirmation, 0);
                close_fd(&socket->fd);
                open--;
            }
        }
    }
}

void failure_report_send(const struct environment *job, const struct agent_request *request, const char *cause)
{
    const char *token = environment_get(job, SESSION_ENV_FAILURE_TOKEN);
    struct pollfd sockets[MAX_ADDRESSES];
    struct {
        struct failure_report_header header;
        struct failure_report report;
    } message = {.report = {htonl(request->first_rank), htonl(request->share.tasks), htonl(request->world_size),
                            htonl(request->job_id), htonl(request->step_id)}};

    if (!token || strlen(token) != FAILURE_TOKEN_LENGTH)
        return;
    memcpy(message.header.magic, FAILURE_REPORT_MAGIC, sizeof message.header.magic);
    memcpy(message.header.token, token, sizeof message.header.token);
    string_append(message.report.node, sizeof message.report.node, "%s", request->node);
    string_append(message.report.cause, sizeof message.report.cause, "%.511s", cause);

    const size_t count = connect_to_all(job, sockets);
    deliver(sockets, count, &message, sizeof message);
    for (size_t i = 0; i < count; i++)
        close_fd(&sockets[i].fd);
}
