#include "lib/errand.h"

#include "core/base/clock.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

void pause_briefly(void)
{
    usleep(200);
}

void errand_release(struct errand *errand)
{
    errand->abandoned = true;
    if (atomic_fetch_sub(&errand->holders, 1) > 1)
        return;
    if (errand->discard)
        errand->discard(errand);
    free(errand);
}

static void *run(void *context)
{
    struct errand *errand = context;

    errand->work(errand);
    errand->done = true;
    errand_release(errand);
    return NULL;
}

/* The thread takes no signals, since those are the program's. */
bool errand_start(struct errand *errand, void (*work)(struct errand *))
{
    sigset_t all, before;
    pthread_t thread;

    errand->work = work;
    errand->holders = 2;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const bool started = pthread_create(&thread, NULL, run, errand) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (started)
        pthread_detach(thread);
    else
        errand->holders = 1;
    return started;
}

bool errand_wait(const struct errand *errand, int64_t deadline)
{
    while (!errand->done && now_ms() < deadline)
        pause_briefly();
    return errand->done;
}
