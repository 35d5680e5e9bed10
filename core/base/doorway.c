#include "core/base/doorway.h"

#include "core/base/arena.h"
#include "core/base/socket.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>

static void turn_away(struct stranger *stranger)
{
    if (watch_is_active(&stranger->watch))
        reset_on_close(stranger->watch.fd);
    watch_stop(&stranger->watch);
}

static void admit(struct doorway *doorway, int fd, const void *first_bytes)
{
    if (!doorway->admit(doorway->context, fd, first_bytes)) {
        reset_on_close(fd);
        close(fd);
    }
}

static void listen_to(void *context)
{
    struct stranger *stranger = context;
    struct doorway *doorway = stranger->doorway;

    if (!receive_part(stranger->watch.fd, stranger->bytes, doorway->first_size, &stranger->size))
        turn_away(stranger);
    else if (stranger->size == doorway->first_size)
        admit(doorway, watch_release(&stranger->watch), stranger->bytes);
}

static void accept_one(void *context)
{
    struct entrance *entrance = context;
    struct doorway *doorway = entrance->doorway;
    const int fd = accept_connection(entrance->watch.fd);

    if (fd < 0) {
        if (errno == EMFILE || errno == ENFILE) {
            doorway->local_errno = errno;
            watch_stop(&entrance->watch);
        }
        return;
    }
    struct stranger *stranger = &doorway->strangers[doorway->next % MAX_STRANGERS];
    turn_away(stranger);
    *stranger = (struct stranger){.doorway = doorway};
    if (!receive_part(fd, stranger->bytes, doorway->first_size, &stranger->size))
        close(fd);
    else if (stranger->size == doorway->first_size)
        admit(doorway, fd, stranger->bytes);
    else if (watch_start(&stranger->watch, doorway->loop, fd, EPOLLIN, listen_to, stranger))
        doorway->next++;
}

void doorway_open(struct doorway *doorway, struct loop *loop, size_t first_size,
                  bool (*admit_one)(void *, int, const void *), void *context)
{
    *doorway = (struct doorway){.loop = loop, .first_size = first_size, .admit = admit_one, .context = context};
    doorway->strangers = must_have(calloc(MAX_STRANGERS, sizeof *doorway->strangers));
}

bool doorway_listen(struct doorway *doorway, int listener)
{
    /* The kernel then keeps a connection to itself until it has spoken, so a genuine one seldom waits in the ring. */
    const int defer_seconds = 30;
    struct entrance *entrance = &doorway->entrances[doorway->entrance_count++];

    setsockopt(listener, IPPROTO_TCP, TCP_DEFER_ACCEPT, &defer_seconds, sizeof defer_seconds);
    entrance->doorway = doorway;
    return watch_start(&entrance->watch, doorway->loop, listener, EPOLLIN, accept_one, entrance);
}

void doorway_close(struct doorway *doorway)
{
    for (size_t i = 0; i < doorway->entrance_count; i++)
        watch_stop(&doorway->entrances[i].watch);
    for (size_t i = 0; doorway->strangers && i < SMALLER(doorway->next, MAX_STRANGERS); i++)
        turn_away(&doorway->strangers[i]);
    free(doorway->strangers);
    doorway->strangers = NULL;
}
