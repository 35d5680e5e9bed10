#include "core/runtime/loop.h"

#include "core/util/clock.h"
#include "core/util/os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/timerfd.h>
#include <unistd.h>

bool loop_open(struct loop *loop, struct error *error)
{
    loop->epoll = epoll_create1(EPOLL_CLOEXEC);
    return loop->epoll >= 0 || FAIL(error, "cannot start an event loop: epoll_create1 failed: %s", strerror(errno));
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

static void run_work(void *context, const struct worker *thread)
{
    const struct loop_worker *worker = context;

    (void)thread;
    worker->work(worker->context);
}

static void work_ended(void *context)
{
    struct loop_worker *worker = context;

    watch_stop(&worker->watch);
    worker->done = worker->thread->done;
    worker_release(worker->thread);
    if (worker->ended)
        worker->ended(worker->context);
}

bool loop_worker_start(struct loop_worker *worker, struct loop *loop, void (*work)(void *), void (*ended)(void *),
                       void *context)
{
    *worker = (struct loop_worker){.work = work, .ended = ended, .context = context};
    /* Reserved first, since a thread whose end cannot be watched would seem to hang. */
    int fd = fcntl(loop->epoll, F_DUPFD_CLOEXEC, 0);

    worker->thread = fd < 0 ? NULL : worker_start(run_work, NULL, worker);
    if (worker->thread)
        watch_start(&worker->watch, loop, dup3(worker->thread->fd, fd, O_CLOEXEC), EPOLLIN, work_ended, worker);
    else
        close_fd(&fd);
    return worker->thread != NULL;
}

void loop_worker_run(struct loop_worker *worker, struct loop *loop, void (*work)(void *), void *context)
{
    if (loop_worker_start(worker, loop, work, NULL, context))
        return;
    work(context);
    worker->done = true;
}

bool loop_worker_is_running(const struct loop_worker *worker)
{
    return worker->thread && !worker->done;
}

bool loop_worker_wait(struct loop_worker *worker, int64_t deadline)
{
    while (watch_is_active(&worker->watch) && loop_turn(worker->watch.loop, deadline))
        continue;
    return worker->done;
}
