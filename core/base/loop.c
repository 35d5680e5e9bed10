#include "core/base/loop.h"

#include "core/base/clock.h"
#include "core/base/file.h"

#include <errno.h>
#include <string.h>
#include <sys/timerfd.h>
#include <unistd.h>

bool loop_open(struct loop *loop, struct error *error)
{
    loop->epoll = epoll_create1(EPOLL_CLOEXEC);
    return loop->epoll >= 0 || FAIL(error, "cannot make an event loop: %s", strerror(errno));
}

void loop_close(struct loop *loop)
{
    close_fd(&loop->epoll);
}

bool loop_turn(struct loop *loop, int64_t deadline)
{
    struct epoll_event event;
    const int timeout = ms_until(deadline);

    if (timeout > 0 && epoll_wait(loop->epoll, &event, 1, timeout) == 1) {
        const struct watch *watch = event.data.ptr;

        watch->ready(watch->context);
    }
    return timeout > 0;
}

bool watch_start(struct watch *watch, struct loop *loop, int fd, uint32_t events, void (*ready)(void *), void *context)
{
    struct epoll_event event = {.events = events, .data.ptr = watch};

    *watch = (struct watch){.fd = -1};
    if (fd < 0)
        return false;
    if (epoll_ctl(loop->epoll, EPOLL_CTL_ADD, fd, &event) != 0) {
        close(fd);
        return false;
    }
    *watch = (struct watch){.loop = loop, .fd = fd, .events = events, .ready = ready, .context = context};
    return true;
}

void watch_change(struct watch *watch, uint32_t events)
{
    struct epoll_event event = {.events = events, .data.ptr = watch};

    if (watch->loop && events != watch->events && epoll_ctl(watch->loop->epoll, EPOLL_CTL_MOD, watch->fd, &event) == 0)
        watch->events = events;
}

int watch_release(struct watch *watch)
{
    epoll_ctl(watch->loop->epoll, EPOLL_CTL_DEL, watch->fd, NULL);
    watch->loop = NULL;
    return watch->fd;
}

void watch_stop(struct watch *watch)
{
    if (watch->loop)
        close(watch_release(watch));
}

bool watch_is_active(const struct watch *watch)
{
    return watch->loop != NULL;
}

bool timer_open(struct watch *timer, struct loop *loop, void (*ready)(void *), void *context)
{
    return watch_start(timer, loop, timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC), EPOLLIN, ready,
                       context);
}

void timer_set(struct watch *timer, int64_t delay_ms)
{
    /* One nanosecond more, because zero would disarm the timer. */
    const struct itimerspec once = {.it_value = {delay_ms / 1000, delay_ms % 1000 * 1000000 + 1}};

    timerfd_settime(timer->fd, 0, &once, NULL);
}

void timer_clear(struct watch *timer)
{
    timerfd_settime(timer->fd, 0, &(const struct itimerspec){0}, NULL);
}
