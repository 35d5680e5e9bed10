/* Reads a stack trace: whether the thread waits for other ranks, and how to show it. */
#pragma once

#include "core/diagnose/samples.h"

enum { MAX_FRAMES = 96 };

struct frame {
    const char *library;  /* a file's name without its folder */
    const char *function; /* demangled and without parameters; "" where there is no symbol */
};

struct trace {
    struct frame frames[MAX_FRAMES]; /* the innermost first */
    size_t count;
};

struct wait {
    enum wait_kind kind;
    const char *call;
    size_t frame; /* the outermost one of the library */
};

/* The libraries' own threads always sit in their code, so for any but the main thread only a blocking call counts. */
struct wait find_wait(const struct trace *trace, bool is_main_thread);

/* Such as "clock_nanosleep < load_batch < main". It starts at frame `first`. */
const char *trace_text(struct arena *arena, const struct trace *trace, size_t first);
