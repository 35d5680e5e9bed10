/* String helpers that never allocate. */
#pragma once

#include "core/util/base.h"

struct strings {
    const char **items;
    size_t count;
};

bool strings_have(const struct strings *list, const char *string);
struct strings strings_from(struct strings list, size_t first);

bool streq(const char *a, const char *b);
bool same_word(const char *a, const char *b); /* in any letter case */
bool starts_with(const char *string, const char *prefix);
bool starts_with_any(const char *string, const char *const *prefixes, size_t count);
bool is_empty(const char *string);

/* Both return false where the result was truncated. */
bool string_copy(char *buffer, size_t size, const char *string);
bool string_append(char *buffer, size_t size, const char *format, ...) PRINTF_LIKE(3, 4);

/* Cuts blanks from both ends, in place. */
char *trim(char *string);

/* Cuts one pair of quotes off, in place, where they enclose the whole string. */
char *unquote(char *string);

/* strsep(3) from the other end: cuts off and returns the last part, and sets `string` to NULL after the first. */
char *cut_last(char **string, char separator);

/* Decimal digits only, and no more than `limit`. */
bool parse_number(const char *string, uint64_t limit, uint64_t *number);

/* From 0.1 to the limit, with up to three decimals. The error is the end of a sentence. */
bool parse_seconds(const char *string, uint32_t limit_ms, uint32_t *ms, struct error *error);

/* Iterates over a separated list, and skips empty items. An item longer than the buffer is truncated. */
bool list_next(const char **cursor, const char *separators, char *item, size_t size);
bool list_has(const char *list, const char *separators, const char *wanted);

/* The last component of a path. */
const char *path_name(const char *path);

/* How many letters must be added, dropped or replaced, with no regard to case. Only the first 64 count. */
size_t edit_distance(const char *a, const char *b);

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

/* Single or double, in UTF-8. Word processors and web pages put them in place of straight ones. */
bool has_curly_quote(const char *text);
