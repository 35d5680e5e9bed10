/* A call that may never return, made on a thread that the caller can walk away from. */
#pragma once

#include "core/base/base.h"

#include <stdatomic.h>

/* The first member of a struct from calloc. The last side to let go of it calls `discard`, and frees it. */
struct errand {
    void (*work)(struct errand *errand);
    void (*discard)(struct errand *errand); /* optional */
    atomic_int holders;
    atomic_bool done, abandoned;
};

bool errand_start(struct errand *errand, void (*work)(struct errand *));
bool errand_wait(const struct errand *errand, int64_t deadline);
void errand_release(struct errand *errand);

/* The pause between two looks at something that gives no event. */
void pause_briefly(void);
