/* Turns a copy of a thread into a stack trace, with libdw, which is loaded only now. */
#pragma once

#include "core/diagnose/stacks/frames.h"
#include "core/diagnose/stacks/thread.h"

struct unwinder;

/* NULL on failure. Its memory is never freed, so it is for a process that ends soon. */
struct unwinder *unwinder_open(struct arena *arena, uint32_t pid, struct error *error);

/* `addresses` gets each frame's program counter. */
void unwind(struct unwinder *unwinder, const struct thread_copy *copy, struct trace *trace,
            uint64_t addresses[MAX_FRAMES]);
