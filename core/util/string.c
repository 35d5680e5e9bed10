#include "core/util/string.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

struct strings strings_from(struct strings list, size_t first)
{
    return first < list.count ? (struct strings){list.items + first, list.count - first} : (struct strings){0};
}

bool streq(const char *a, const char *b)
{
    return a && b && strcmp(a, b) == 0;
}

bool same_word(const char *a, const char *b)
{
    return a && b && strcasecmp(a, b) == 0;
}

bool starts_with(const char *string, const char *prefix)
{
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

bool starts_with_any(const char *string, const char *const *prefixes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (prefixes[i] && starts_with(string, prefixes[i]))
            return true;
    return false;
}

bool is_empty(const char *string)
{
    return !string || !*string;
}

bool string_copy(char *buffer, size_t size, const char *string)
{
    const size_t length = strnlen(string, size - 1);

    memmove(buffer, string, length);
    const bool whole = string[length] == '\0';
    buffer[length] = '\0';
    return whole;
}

bool string_append(char *buffer, size_t size, const char *format, ...)
{
    const size_t used = strlen(buffer);
    va_list arguments;

    va_start(arguments, format);
    const int length = vsnprintf(buffer + used, size - used, format, arguments);
    va_end(arguments);
    return length >= 0 && (size_t)length < size - used;
}

char *trim(char *string)
{
    while (isspace((unsigned char)*string))
        string++;
    for (size_t end = strlen(string); end > 0 && isspace((unsigned char)string[end - 1]); end--)
        string[end - 1] = '\0';
    return string;
}

char *unquote(char *string)
{
    const size_t length = strlen(string);

    if (length < 2 || !strchr("\"'", *string) || strchr(string + 1, *string) != string + length - 1)
        return string;
    string[length - 1] = '\0';
    return string + 1;
}

char *cut_last(char **string, char separator)
{
    char *part = *string, *last = strrchr(part, separator);

    if (!last) {
        *string = NULL;
        return part;
    }
    *last = '\0';
    return last + 1;
}

bool parse_number(const char *string, uint64_t limit, uint64_t *number)
{
    uint64_t value = 0;

    if (is_empty(string))
        return false;
    for (; *string; string++) {
        if (!isdigit((unsigned char)*string) || __builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, *string - '0', &value) || value > limit)
            return false;
    }
    *number = value;
    return true;
}

/* Not strtod, which obeys the locale and takes "inf", "1e3" and hexadecimal. */
bool parse_seconds(const char *string, uint32_t limit_ms, uint32_t *ms, struct error *error)
{
    enum { SHORTEST_MS = 100, DECIMALS = 3, MAX_DIGITS = 9 };
    const size_t point = strcspn(string, ".");
    const char *fraction = string + point + (string[point] == '.');
    char digits[MAX_DIGITS + DECIMALS + 1] = "";
    uint64_t number = 0;

    if (point <= MAX_DIGITS && strlen(fraction) <= DECIMALS)
        string_append(digits, sizeof digits, "%.*s%s%s", (int)point, string, fraction, &"000"[strlen(fraction)]);
    if (!parse_number(digits, limit_ms, &number) || number < SHORTEST_MS)
        return FAIL(error, "takes seconds from 0.1 to %u, not '%.60s'", limit_ms / 1000, string);
    *ms = (uint32_t)number;
    return true;
}

bool list_next(const char **cursor, const char *separators, char *item, size_t size)
{
    if (!*cursor)
        return false;
    const char *start = *cursor + strspn(*cursor, separators);
    const size_t length = strcspn(start, separators);
    const size_t kept = SMALLER(length, size - 1);

    memcpy(item, start, kept);
    item[kept] = '\0';
    *cursor = start + length;
    return length > 0;
}

bool list_has(const char *list, const char *separators, const char *wanted)
{
    char item[256];

    while (list_next(&list, separators, item, sizeof item))
        if (streq(item, wanted))
            return true;
    return false;
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}

size_t edit_distance(const char *a, const char *b)
{
    enum { LONGEST = 64 };
    const size_t length = strnlen(b, LONGEST);
    size_t row[LONGEST + 1];

    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (size_t i = 0; i < LONGEST && a[i]; i++) {
        size_t diagonal = row[0]++;

        for (size_t j = 1; j <= length; j++) {
            const size_t replaced = diagonal + (tolower((unsigned char)a[i]) != tolower((unsigned char)b[j - 1]));

            diagonal = row[j];
            row[j] = SMALLER(replaced, SMALLER(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

bool strings_have(const struct strings *list, const char *string)
{
    for (size_t i = 0; i < list->count; i++)
        if (streq(list->items[i], string))
            return true;
    return false;
}

bool has_curly_quote(const char *text)
{
    for (const char *at = text; (at = strstr(at, "\xe2\x80")); at++)
        if ((unsigned char)at[2] >= 0x98 && (unsigned char)at[2] <= 0x9f)
            return true;
    return false;
}
