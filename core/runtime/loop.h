/* The event loop. Callers write each phase as `while (!done && loop_turn(loop, deadline))`. */
#pragma once

#include "core/util/base.h"

#include <sys/epoll.h>

struct loop {
    int epoll;
    struct loop_thread *idle_threads;
    size_t idle_count;
    size_t busy_count; /* while it is not 0, the process must end with _exit and free nothing */
};

struct watch {
    struct loop *loop; /* NULL while nothing is watched */
    int fd;
    uint32_t events;
    void (*ready)(void *context);
    void *context;
};

bool loop_open(struct loop *loop, struct error *error);
void loop_close(struct loop *loop);

/* Handles at most one event, so a handler may free any watch. False once the deadline has passed. */
bool loop_turn(struct loop *loop, int64_t deadline);

/* The watch takes `fd` over, and closes it on failure too. */
bool watch_start(struct watch *watch, struct loop *loop, int fd, uint32_t events, void (*ready)(void *), void *context);
void watch_change(struct watch *watch, uint32_t events);
void watch_stop(struct watch *watch);
/* Stops watching, and hands the descriptor back open. */
int watch_release(struct watch *watch);
bool watch_is_active(const struct watch *watch);

/* A timer is a watch that fires once for each call of timer_set. Its handler calls timer_set again, or timer_clear. */
bool timer_open(struct watch *timer, struct loop *loop, void (*ready)(void *), void *context);
void timer_set(struct watch *timer, int64_t delay_ms);
void timer_clear(struct watch *timer);

/* Work on another thread, whose end is an event. Until it is done, it and its context must stay allocated. */
struct loop_worker {
    struct loop *loop; /* NULL unless it is running */
    void (*work)(void *context);
    void (*ended)(void *context); /* optional; runs on the loop's thread */
    void *context;
    bool done; /* stays false where the thread could not be started */
};

bool loop_worker_start(struct loop_worker *worker, struct loop *loop, void (*work)(void *), void (*ended)(void *),
                       void *context);
/* The same for work that is needed in any case: where no thread can be started, the caller's does it. */
void loop_worker_run(struct loop_worker *worker, struct loop *loop, void (*work)(void *), void *context);
bool loop_worker_is_running(const struct loop_worker *worker);
/* Turns the loop until the worker is done. */
bool loop_worker_wait(struct loop_worker *worker, int64_t deadline);
