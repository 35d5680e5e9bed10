/* The trace of --comm-tune=debug. When it is off, each macro costs one test of a flag. For the main thread only. */
#pragma once

#include "core/util/base.h"

extern bool trace_enabled;

/* The end of a phase, with the time since the previous one ended. */
#define TRACE_PHASE(phase, ...) (trace_enabled ? trace_line(phase, __VA_ARGS__) : (void)0)
/* An error, or anything else that happens during a phase. */
#define TRACE(...) TRACE_PHASE(NULL, __VA_ARGS__)

/* Turns the trace on and starts its clock. Each line goes to `sink`. */
void trace_start(void (*sink)(void *context, const char *line), void *context);
void trace_line(const char *phase, const char *format, ...) PRINTF_LIKE(2, 3);

/* The sink for standard error. `source` is the name of a node or a process. */
void trace_print(void *source, const char *line);
