#include "core/util/base.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void error_set(struct error *error, const char *format, ...)
{
    struct error next; /* The arguments may quote the error that this one replaces. */
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(next.text, sizeof next.text, format, arguments);
    va_end(arguments);
    *error = next;
}

void error_set_call(struct error *error, const char *call)
{
    error_set(error, "%s failed: %s", call, strerror(errno));
}
