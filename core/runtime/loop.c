#include "core/runtime/loop.h"

#include "core/util/clock.h"
#include "core/util/os/file.h"
#include "core/util/os/worker.h"

#include <errno.h>
#include <fcntl.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

/* It runs one worker after another, since a new thread costs more than most of their work. */
struct loop_thread {
    struct watch watch; /* of the thread's descriptor */
    struct worker *thread;
    sem_t wake;
    struct loop_worker *worker; /* NULL ends the thread */
    struct loop_thread *next;
};

static void end_thread(struct loop_thread *thread)
{
    if (watch_is_active(&thread->watch))
        watch_release(&thread->watch);
    thread->worker = NULL;
    sem_post(&thread->wake);
    worker_release(thread->thread);
}

/* Once a process has threads, Linux waits for an RCU grace period each time that its table of descriptors grows. */
static void grow_descriptor_table(int fd)
{
    enum { HIGH_FD = 1000 };
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, HIGH_FD);

    close_fd(&copy);
}

bool loop_open(struct loop *loop, struct error *error)
{
    *loop = (struct loop){.epoll = epoll_create1(EPOLL_CLOEXEC)};
    if (loop->epoll < 0)
        return FAIL(error, "cannot start an event loop: epoll_create1 failed: %s", strerror(errno));
    grow_descriptor_table(loop->epoll);
    return true;
}

void loop_close(struct loop *loop)
{
    for (struct loop_thread *thread = NULL; (thread = loop->idle_threads); end_thread(thread))
        loop->idle_threads = thread->next;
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

static bool watch_borrow(struct watch *watch, struct loop *loop, int fd, uint32_t events, void (*ready)(void *),
                         void *context)
{
    struct epoll_event event = {.events = events, .data.ptr = watch};

    *watch = (struct watch){.fd = -1};
    if (fd < 0 || epoll_ctl(loop->epoll, EPOLL_CTL_ADD, fd, &event) != 0)
        return false;
    *watch = (struct watch){.loop = loop, .fd = fd, .events = events, .ready = ready, .context = context};
    return true;
}

bool watch_start(struct watch *watch, struct loop *loop, int fd, uint32_t events, void (*ready)(void *), void *context)
{
    if (!watch_borrow(watch, loop, fd, events, ready, context))
        close_fd(&fd);
    return fd >= 0;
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

static void run_workers(void *context, const struct worker *self)
{
    struct loop_thread *thread = context;

    while (TEMP_FAILURE_RETRY(sem_wait(&thread->wake)) == 0 && thread->worker) {
        thread->worker->work(thread->worker->context);
        eventfd_write(self->fd, 1);
    }
}

static void work_ended(void *context)
{
    enum { MAX_IDLE_THREADS = 4 };
    struct loop_thread *thread = context;
    struct loop_worker *worker = thread->worker;
    struct loop *loop = worker->loop;

    eventfd_read(thread->watch.fd, &(eventfd_t){0});
    loop->busy_count--;
    if (loop->idle_count < MAX_IDLE_THREADS) {
        thread->next = loop->idle_threads;
        loop->idle_threads = thread;
        loop->idle_count++;
    } else {
        end_thread(thread);
    }
    worker->loop = NULL;
    worker->done = true;
    if (worker->ended)
        worker->ended(worker->context);
}

static struct loop_thread *start_thread(struct loop *loop)
{
    struct loop_thread *thread = calloc(1, sizeof *thread);

    if (!thread || sem_init(&thread->wake, 0, 0) != 0 || !(thread->thread = worker_start(run_workers, free, thread))) {
        free(thread);
        return NULL;
    }
    if (watch_borrow(&thread->watch, loop, thread->thread->fd, EPOLLIN, work_ended, thread))
        return thread;
    end_thread(thread);
    return NULL;
}

bool loop_worker_start(struct loop_worker *worker, struct loop *loop, void (*work)(void *), void (*ended)(void *),
                       void *context)
{
    struct loop_thread *thread = loop->idle_threads;

    if (thread) {
        loop->idle_threads = thread->next;
        loop->idle_count--;
    } else {
        thread = start_thread(loop);
    }
    *worker = (struct loop_worker){thread ? loop : NULL, work, ended, context};
    if (!thread)
        return false;
    loop->busy_count++;
    thread->worker = worker;
    sem_post(&thread->wake);
    return true;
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
    return worker->loop != NULL;
}

bool loop_worker_wait(struct loop_worker *worker, int64_t deadline)
{
    while (worker->loop && loop_turn(worker->loop, deadline))
        continue;
    return worker->done;
}
