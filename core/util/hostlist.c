#include "core/util/hostlist.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DIGITS = 9, MAX_BRACKETS = 4 };

struct walk {
    bool (*visit)(void *context, const char *name);
    void *context;
    char name[MAX_NODE_NAME + 1];
    size_t count;
    bool stopped;
};

static bool read_bound(const char **at, unsigned long *number, int *digits)
{
    *digits = (int)strspn(*at, "0123456789");
    *number = strtoul(*at, NULL, 10);
    *at += *digits;
    return *digits > 0 && *digits <= MAX_DIGITS;
}

/* snprintf would cost several times as much, and a log holds millions of lists. Returns the new length. */
static size_t add_number(struct walk *walk, size_t length, unsigned long number, int width)
{
    size_t digits = 1;

    for (unsigned long rest = number / 10; rest > 0; rest /= 10)
        digits++;
    const size_t end = length + LARGER(digits, (size_t)width);

    for (size_t at = end; end <= MAX_NODE_NAME && at-- > length; number /= 10)
        walk->name[at] = (char)('0' + number % 10);
    return end;
}

/* Expands the rest of a pattern after the first `length` characters of the name. Returns its end, or NULL. */
static const char *expand(struct walk *walk, const char *at, size_t length, int brackets)
{
    const size_t plain = strcspn(at, "[],");
    const char *close = at[plain] == '[' ? strchr(at + plain, ']') : NULL, *end = NULL;
    unsigned long low = 0, high = 0;
    int width = 0, unused = 0;

    if (length + plain <= MAX_NODE_NAME)
        *(char *)mempcpy(walk->name + length, at, plain) = '\0';
    length += plain;
    at += plain;
    if (length > MAX_NODE_NAME || (*at && *at != ',' && (!close || brackets == MAX_BRACKETS)))
        return NULL;
    if (!close)
        return ++walk->count > MAX_NODES || (walk->stopped = !walk->visit(walk->context, walk->name)) ? NULL : at;
    while ((at += 1 + strspn(at + 1, ",")) < close) {
        if (!read_bound(&at, &low, &width))
            return NULL;
        high = low;
        if ((*at == '-' && (at++, !read_bound(&at, &high, &unused))) || high < low || (*at != ',' && at != close))
            return NULL;
        for (; low <= high; low++) {
            const size_t longer = add_number(walk, length, low, width);

            if (longer > MAX_NODE_NAME || !(end = expand(walk, close + 1, longer, brackets + 1)))
                return NULL;
        }
        if (at == close)
            break;
    }
    return end;
}

bool hostlist_each(const char *text, bool (*visit)(void *, const char *), void *context)
{
    struct walk walk = {.visit = visit, .context = context};

    while (text && *(text += strspn(text, ",")))
        text = expand(&walk, text, 0, 0);
    return text || walk.stopped;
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

static bool continues_range(const struct numbered *last, const struct numbered *next)
{
    return next->number == last->number + 1 && (next->digits == last->digits || next->name[next->stem] != '0');
}

static int print_ranges(FILE *out, const struct numbered *names, size_t count)
{
    int length = fprintf(out, "%.*s[", names->stem, names->name);

    for (size_t first = 0, last = 0; first < count; first = ++last) {
        while (last + 1 < count && continues_range(&names[last], &names[last + 1]))
            last++;
        length += fprintf(out, "%s%s", first ? "," : "", names[first].name + names[first].stem);
        if (last > first)
            length += fprintf(out, "-%s", names[last].name + names[last].stem);
    }
    return length + fprintf(out, "]");
}

/* Returns the length. */
static int print_names(FILE *out, const struct numbered *names, size_t count, bool plain)
{
    int length = 0;

    for (size_t first = 0, end = 1; first < count; first = end++) {
        while (!plain && end < count && names[first].digits > 0 && compare_stems(&names[first], &names[end]) == 0)
            end++;
        length += fprintf(out, "%s", first ? "," : "");
        length +=
            end == first + 1 ? fprintf(out, "%s", names[first].name) : print_ranges(out, names + first, end - first);
    }
    return length;
}

static size_t count_that_fits(const struct numbered *names, size_t count)
{
    enum { WIDTH = 100 };
    char *text = NULL;
    size_t size = 0;
    FILE *scratch = open_memstream(&text, &size);

    while (scratch && count > 1 && print_names(scratch, names, count, false) > WIDTH)
        count /= 2;
    if (scratch)
        fclose(scratch);
    free(text);
    return count;
}

bool hostlist_print(FILE *out, const struct strings *nodes, enum hostlist_form form)
{
    struct numbered *names = calloc(nodes->count + 1, sizeof *names);
    size_t count = 0;

    if (!names)
        return false;
    for (size_t i = 0; i < nodes->count; i++)
        names[i] = split_number(nodes->items[i]);
    qsort(names, nodes->count, sizeof *names, compare_numbered);
    for (size_t i = 0; i < nodes->count; i++)
        if (count == 0 || !streq(names[count - 1].name, names[i].name))
            names[count++] = names[i];

    const size_t shown = form == HOSTLIST_BRIEF && count > FEW_NODES ? count_that_fits(names, count) : count;
    print_names(out, names, shown, form != HOSTLIST_FULL && count <= FEW_NODES);
    if (shown < count)
        fprintf(out, " and %zu more", count - shown);
    free(names);
    return shown == count;
}
