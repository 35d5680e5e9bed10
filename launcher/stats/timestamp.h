/* The times at the start of log lines, and the value of --since. All are seconds since the epoch. */
#pragma once

#include "core/util/base.h"

/* 0 where the text starts with no time. A time without a year is taken as the latest one up to a day after `now`. */
int64_t read_timestamp(const char *text, int64_t now);

/* The error continues a sentence after the option. */
bool parse_since(const char *text, int64_t now, int64_t *since, struct error *error);
