#include "core/util/message.h"

#include "core/util/os/file.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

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

/* The length of the valid UTF-8 character that `string` starts with, or 0. */
static size_t utf8_length(const char *string)
{
    static const uint32_t lowest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)string;

    if (bytes[0] < 0x80)
        return bytes[0] != 0;
    const size_t length = (size_t)__builtin_clz(~((uint32_t)bytes[0] << 24));
    if (length < 2 || length > 4)
        return 0;
    uint32_t point = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (bytes[i] & 0x3fU);
    }
    const bool surrogate = point >= 0xd800 && point <= 0xdfff;
    return point >= lowest[length] && point <= 0x10ffff && !surrogate ? length : 0;
}

char *make_printable(char *string)
{
    for (char *at = string; at && *at;) {
        const unsigned char byte = (unsigned char)*at;
        const size_t length = utf8_length(at);
        const bool control = byte < 0x20 || byte == 0x7f || (byte == 0xc2 && (unsigned char)at[1] < 0xa0);

        if (length == 0 || control)
            *at++ = '?';
        else
            at += length;
    }
    return string;
}

void say(const char *level, const char *format, ...)
{
    char line[2048];
    va_list arguments;
    const size_t prefix = (size_t)snprintf(line, sizeof line, "comm-tune: %s: ", level);

    va_start(arguments, format);
    vsnprintf(line + prefix, sizeof line - prefix, format, arguments);
    va_end(arguments);
    const size_t length = strlen(make_printable(line));
    line[length] = '\n';
    write_all(STDERR_FILENO, line, length + 1);
}
