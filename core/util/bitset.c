#include "core/util/bitset.h"

#include "core/util/string.h"

#include <ctype.h>
#include <sched.h>
#include <string.h>

enum { WORD_BITS = 8 * sizeof(unsigned long), WORDS = BITSET_SIZE / WORD_BITS };

void bitset_add(struct bitset *set, size_t number)
{
    if (number < BITSET_SIZE)
        set->words[number / WORD_BITS] |= 1UL << number % WORD_BITS;
}

bool bitset_has(const struct bitset *set, size_t number)
{
    return number < BITSET_SIZE && (set->words[number / WORD_BITS] >> number % WORD_BITS & 1);
}

size_t bitset_count(const struct bitset *set)
{
    size_t count = 0;

    for (size_t i = 0; i < WORDS; i++)
        count += (size_t)__builtin_popcountl(set->words[i]);
    return count;
}

bool bitset_intersects(const struct bitset *a, const struct bitset *b)
{
    for (size_t i = 0; i < WORDS; i++)
        if (a->words[i] & b->words[i])
            return true;
    return false;
}

void bitset_and(struct bitset *set, const struct bitset *only)
{
    for (size_t i = 0; i < WORDS; i++)
        set->words[i] &= only->words[i];
}

void bitset_or(struct bitset *set, const struct bitset *more)
{
    for (size_t i = 0; i < WORDS; i++)
        set->words[i] |= more->words[i];
}

size_t bitset_next(const struct bitset *set, size_t from)
{
    for (; from < BITSET_SIZE; from += WORD_BITS - from % WORD_BITS) {
        const unsigned long rest = set->words[from / WORD_BITS] >> from % WORD_BITS;

        if (rest)
            return from + (size_t)__builtin_ctzl(rest);
    }
    return NONE;
}

static void add_range(struct bitset *set, size_t low, size_t high)
{
    for (; low <= high; low += WORD_BITS - low % WORD_BITS)
        set->words[low / WORD_BITS] |= ~0UL >> (WORD_BITS - SMALLER(high - low + 1, WORD_BITS)) << low % WORD_BITS;
}

bool bitset_parse_list(const char *text, struct bitset *set)
{
    char range[32];

    *set = (struct bitset){0};
    while (list_next(&text, ",", range, sizeof range)) {
        const bool cut = strlen(range) == sizeof range - 1;
        char *last = range;
        const char *first = strsep(&last, "-");
        uint64_t low = 0, high = 0;

        if (cut || !parse_number(first, BITSET_SIZE - 1, &low) ||
            !parse_number(last ? last : first, BITSET_SIZE - 1, &high) || high < low)
            return false;
        add_range(set, low, high);
    }
    return true;
}

struct bitset_text bitset_format(const struct bitset *set)
{
    struct bitset_text out;

    out.text[0] = '\0';
    for (size_t first = bitset_next(set, 0), last = 0; first != NONE; first = bitset_next(set, last + 1)) {
        for (last = first; bitset_has(set, last + 1);)
            last++;
        string_append(out.text, sizeof out.text, "%s%zu", *out.text ? "," : "", first);
        if (last > first)
            string_append(out.text, sizeof out.text, "-%zu", last);
    }
    return out;
}

bool bitset_parse_mask(const char *text, struct bitset *set)
{
    size_t group = 0, bit = 0;

    *set = (struct bitset){0};
    for (size_t at = strlen(text); at-- > 0;) {
        const int digit = tolower((unsigned char)text[at]);

        if (digit == ',') {
            bit = 32 * ++group;
        } else if (digit == 'x' && at > 0 && text[at - 1] == '0') {
            at--;
        } else if (!isxdigit(digit) || (bit >= BITSET_SIZE && digit != '0')) {
            return false;
        } else {
            if (digit != '0')
                set->words[bit / WORD_BITS] |= (unsigned long)(isdigit(digit) ? digit - '0' : digit - 'a' + 10)
                                               << bit % WORD_BITS;
            bit += 4;
        }
    }
    return *text != '\0';
}

bool get_own_cpus(struct bitset *cpus)
{
    return sched_getaffinity(0, sizeof *cpus, (cpu_set_t *)cpus) == 0;
}

bool set_own_cpus(const struct bitset *cpus)
{
    return sched_setaffinity(0, sizeof *cpus, (const cpu_set_t *)cpus) == 0;
}
