#include "core/base/chore.h"

#include <sys/eventfd.h>

static size_t running;

static void *run(void *context)
{
    const struct chore *chore = context;

    chore->work(chore->context);
    eventfd_write(chore->watch.fd, 1);
    return NULL;
}

static void finished(void *context)
{
    struct chore *chore = context;

    pthread_join(chore->thread, NULL);
    watch_stop(&chore->watch);
    chore->done = true;
    running--;
    if (chore->ended)
        chore->ended(chore->context);
}

void chore_start(struct chore *chore, struct loop *loop, void (*work)(void *), void *context)
{
    *chore = (struct chore){.work = work, .context = context};
    if (!watch_start(&chore->watch, loop, eventfd(0, EFD_CLOEXEC), EPOLLIN, finished, chore))
        return;
    if (pthread_create(&chore->thread, NULL, run, chore) == 0)
        running++;
    else
        watch_stop(&chore->watch);
}

bool chore_is_running(const struct chore *chore)
{
    return watch_is_active(&chore->watch);
}

bool chore_wait(struct chore *chore, int64_t deadline)
{
    while (chore_is_running(chore) && loop_turn(chore->watch.loop, deadline))
        continue;
    return chore->done;
}

bool chores_remain(void)
{
    return running > 0;
}
