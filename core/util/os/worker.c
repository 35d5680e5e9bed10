#include "core/util/os/worker.h"

#include "core/util/clock.h"
#include "core/util/os/file.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>

void worker_release(struct worker *worker)
{
    worker->abandoned = true;
    if (atomic_fetch_sub(&worker->holders, 1) > 1)
        return;
    if (worker->discard)
        worker->discard(worker->context);
    close_fd(&worker->fd);
    free(worker);
}

static void *run(void *context)
{
    struct worker *worker = context;

    worker->work(worker->context, worker);
    worker->done = true;
    eventfd_write(worker->fd, 1);
    worker_release(worker);
    return NULL;
}

/* The default size is `ulimit -s`, which jobs set to anything from a few KiB to more than `ulimit -v` allows. */
static int start_thread(struct worker *worker)
{
    enum { STACK_SIZE = 2 * 1024 * 1024 };
    pthread_attr_t attributes;
    pthread_t thread;

    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    const int cause = pthread_create(&thread, &attributes, run, worker);
    pthread_attr_destroy(&attributes);
    return cause;
}

/* The thread blocks all signals, since the process may be srun or a user's program. */
struct worker *worker_start(void (*work)(void *, const struct worker *), void (*discard)(void *), void *context)
{
    struct worker *worker = malloc(sizeof *worker);
    sigset_t all, before;

    if (!worker)
        return NULL;
    *worker = (struct worker){work, discard, context, eventfd(0, EFD_CLOEXEC), .holders = 2};
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int cause = worker->fd < 0 ? errno : start_thread(worker);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (cause == 0)
        return worker;
    close_fd(&worker->fd);
    free(worker);
    errno = cause;
    return NULL;
}

bool worker_wait(const struct worker *worker, int64_t deadline)
{
    return worker->done || wait_for_fd(worker->fd, POLLIN, deadline);
}
