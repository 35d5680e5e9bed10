/* Work that may block for ever (a resolver, a driver), done on a thread so that the caller can stop waiting. */
#pragma once

#include "core/base/loop.h"

#include <pthread.h>

/* Until the chore is done, its context and the chore itself belong to the thread, and must stay allocated. */
struct chore {
    struct watch watch;
    pthread_t thread;
    void (*work)(void *context);
    void *context;
    void (*ended)(void *context); /* optional, and set after the start; it runs on the loop's thread */
    bool done;
};

/* A chore that cannot be started is never done. */
void chore_start(struct chore *chore, struct loop *loop, void (*work)(void *), void *context);
bool chore_is_running(const struct chore *chore);

/* Turns the loop until the chore is done. */
bool chore_wait(struct chore *chore, int64_t deadline);

/* Whether any thread is still at work, in which case the process must end with _exit and free nothing. */
bool chores_remain(void);
