/* All messages to standard error go through here. */
#pragma once

#include "core/util/base.h"

/* Prints "comm-tune: LEVEL: ..." as one line, in one write. */
void say(const char *level, const char *format, ...) PRINTF_LIKE(2, 3);

/* Replaces control characters and broken UTF-8 with '?', in place, so that text cannot forge a line. */
char *make_printable(char *string);
