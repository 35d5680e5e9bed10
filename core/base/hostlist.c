#include "core/base/hostlist.h"

#include "core/base/string.h"
#include "core/base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_NAME = 255, MAX_DIGITS = 9, MAX_BRACKETS = 4 };

void hostlist_add(struct arena *arena, struct hostlist *list, const char *name)
{
    *ARENA_PUSH(arena, list->names, list->count) = name;
}

static bool parse_bound(const char *text, uint64_t *number)
{
    return strlen(text) <= MAX_DIGITS && parse_number(text, UINT64_MAX, number);
}

/* Puts every number of `ranges` ("01-04,07") behind every name of `stems`. */
static bool append_ranges(struct arena *arena, struct hostlist *stems, const char *ranges)
{
    struct hostlist grown = {0};
    char range[2 * MAX_DIGITS + 3];

    for (size_t i = 0; i < stems->count; i++) {
        for (const char *cursor = ranges; list_next(&cursor, ",", range, sizeof range);) {
            char *last = range;
            const char *first = strsep(&last, "-");
            uint64_t low = 0, high = 0;

            if (!parse_bound(first, &low) || !parse_bound(last ? last : first, &high) || high < low ||
                high - low >= MAX_NODES - grown.count)
                return false;
            for (uint64_t n = low; n <= high; n++)
                hostlist_add(arena, &grown,
                             arena_format(arena, "%s%0*" PRIu64, stems->names[i], (int)strlen(first), n));
        }
    }
    *stems = grown;
    return grown.count > 0;
}

/* Expands the pattern at the cursor, which ends at the first comma outside brackets. */
static bool expand_pattern(struct arena *arena, char **cursor, struct hostlist *names)
{
    char *at = *cursor;

    hostlist_add(arena, names, "");
    for (size_t brackets = 0; brackets <= MAX_BRACKETS; brackets++) {
        const size_t length = strcspn(at, "[],");

        for (size_t i = 0; i < names->count; i++) {
            if (strlen(names->names[i]) + length > MAX_NAME)
                return false;
            if (length > 0)
                names->names[i] = arena_format(arena, "%s%.*s", names->names[i], (int)length, at);
        }
        at += length;
        if (*at == ',' || *at == '\0') {
            *cursor = at;
            return true;
        }
        char *close = strchr(at, ']');
        if (*at != '[' || !close)
            return false;
        *close = '\0';
        if (!append_ranges(arena, names, at + 1))
            return false;
        at = close + 1;
    }
    return false;
}

bool hostlist_expand(struct arena *arena, const char *text, struct hostlist *list, struct error *error)
{
    for (char *cursor = arena_copy(arena, text); *(cursor += strspn(cursor, ","));) {
        struct hostlist names = {0};

        if (!expand_pattern(arena, &cursor, &names) || list->count + names.count > MAX_NODES)
            return FAIL(error, "'%.100s' is not a list of at most %d nodes, of at most %d characters each", text,
                        MAX_NODES, MAX_NAME);
        for (size_t i = 0; i < names.count; i++)
            hostlist_add(arena, list, names.names[i]);
    }
    return true;
}

struct numbered {
    const char *name;
    int stem, digits; /* the lengths before and of the final number */
    unsigned long number;
};

static struct numbered split_number(const char *name)
{
    const int length = (int)strlen(name);
    int stem = length;

    while (stem > 0 && length - stem < MAX_DIGITS && isdigit((unsigned char)name[stem - 1]))
        stem--;
    return (struct numbered){name, stem, length - stem, strtoul(name + stem, NULL, 10)};
}

static int compare_stems(const struct numbered *a, const struct numbered *b)
{
    const int order = strncmp(a->name, b->name, (size_t)SMALLER(a->stem, b->stem));

    return order ? order : a->stem - b->stem;
}

static int compare_numbered(const void *left, const void *right)
{
    const struct numbered *a = left, *b = right;
    const int order = compare_stems(a, b);

    if (order)
        return order;
    return a->digits != b->digits ? a->digits - b->digits : strcmp(a->name, b->name);
}

static size_t sort_unique(struct arena *arena, const struct hostlist *list, struct numbered **sorted)
{
    struct numbered *names = *sorted = ARENA_NEW(arena, struct numbered, list->count);
    size_t count = 0;

    for (size_t i = 0; i < list->count; i++)
        names[i] = split_number(list->names[i]);
    qsort(names, list->count, sizeof *names, compare_numbered);
    for (size_t i = 0; i < list->count; i++)
        if (count == 0 || !streq(names[count - 1].name, names[i].name))
            names[count++] = names[i];
    return count;
}

static bool continues_range(const struct numbered *last, const struct numbered *next)
{
    return next->number == last->number + 1 && (next->digits == last->digits || next->name[next->stem] != '0');
}

static void add_ranges(struct text *out, const struct numbered *names, size_t count)
{
    for (size_t first = 0, last = 0; first < count; first = ++last) {
        while (last + 1 < count && continues_range(&names[last], &names[last + 1]))
            last++;
        text_add(out, "%s%s", first ? "," : "", names[first].name + names[first].stem);
        if (last > first)
            text_add(out, "-%s", names[last].name + names[last].stem);
    }
}

static const char *compress(struct arena *arena, const struct numbered *names, size_t count)
{
    struct text out = text_new(arena);

    for (size_t first = 0, end = 1; first < count; first = end++) {
        while (end < count && names[first].digits > 0 && compare_stems(&names[first], &names[end]) == 0)
            end++;
        if (end == first + 1) {
            text_item(&out, ",", names[first].name);
            continue;
        }
        text_add(&out, "%s%.*s[", first ? "," : "", names[first].stem, names[first].name);
        add_ranges(&out, names + first, end - first);
        text_add(&out, "]");
    }
    return out.string;
}

const char *hostlist_compress(struct arena *arena, const struct hostlist *list)
{
    struct numbered *names = NULL;
    const size_t count = sort_unique(arena, list, &names);

    return compress(arena, names, count);
}

const char *hostlist_brief(struct arena *arena, const struct hostlist *list)
{
    enum { WIDTH = 100 };
    struct numbered *names = NULL;
    const size_t count = sort_unique(arena, list, &names);

    if (count <= FEW_NODES) {
        struct text out = text_new(arena);

        for (size_t i = 0; i < count; i++)
            text_item(&out, ",", names[i].name);
        return out.string;
    }
    size_t shown = count;
    const char *brief = compress(arena, names, shown);
    while (strlen(brief) > WIDTH && shown > 1)
        brief = compress(arena, names, shown /= 2);
    return shown == count ? brief : arena_format(arena, "%s and %zu more", brief, count - shown);
}
