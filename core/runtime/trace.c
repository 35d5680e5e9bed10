#include "core/runtime/trace.h"

#include "core/util/clock.h"
#include "core/util/message.h"
#include "core/util/string.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

bool trace_enabled;

static struct trace {
    void (*sink)(void *context, const char *line);
    void *context;
    int64_t start_us, phase_start_us;
} trace;

void trace_start(void (*sink)(void *, const char *), void *context)
{
    trace = (struct trace){sink, context, now_us(), now_us()};
    trace_enabled = true;
}

void trace_line(const char *phase, const char *format, ...)
{
    const int64_t now = now_us();
    char line[1024] = "";
    va_list arguments;

    string_append(line, sizeof line, "at %.1f ms: ", (double)(now - trace.start_us) / 1000);
    if (phase) {
        string_append(line, sizeof line, "%s took %.1f ms: ", phase, (double)(now - trace.phase_start_us) / 1000);
        trace.phase_start_us = now;
    }
    va_start(arguments, format);
    vsnprintf(line + strlen(line), sizeof line - strlen(line), format, arguments);
    va_end(arguments);
    trace.sink(trace.context, line);
}

void trace_print(void *source, const char *line)
{
    say("debug", "%.255s %s", (const char *)source, line);
}
