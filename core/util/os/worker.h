/* Runs a call that may block for ever (a resolver, a driver) on a thread, so that the caller can stop waiting. */
#pragma once

#include "core/util/base.h"

#include <stdatomic.h>

struct worker {
    void (*work)(void *context, const struct worker *worker);
    void (*discard)(void *context);
    void *context;
    int fd; /* readable once the work is done */
    atomic_int holders;
    atomic_bool done, abandoned;
};

/*
 * Returns NULL and sets errno on failure. The context must stay allocated until the work is done. `discard` is
 * optional, and runs once the work is done and the caller has released the worker.
 */
struct worker *worker_start(void (*work)(void *, const struct worker *), void (*discard)(void *), void *context);
bool worker_wait(const struct worker *worker, int64_t deadline);
void worker_release(struct worker *worker);
