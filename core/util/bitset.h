/* A set of small numbers: CPUs, NUMA nodes or packages. */
#pragma once

#include "core/util/base.h"

enum { BITSET_SIZE = 4096 };

/* Laid out as the kernel's CPU masks are. */
struct bitset {
    unsigned long words[BITSET_SIZE / (8 * sizeof(unsigned long))];
};

struct bitset_text {
    char text[4 * BITSET_SIZE]; /* at worst "1000-1001," for every three numbers */
};

/* A number past the limit is never in a set. */
void bitset_add(struct bitset *set, size_t number);
bool bitset_has(const struct bitset *set, size_t number);
size_t bitset_count(const struct bitset *set);
bool bitset_intersects(const struct bitset *a, const struct bitset *b);
void bitset_and(struct bitset *set, const struct bitset *only);
void bitset_or(struct bitset *set, const struct bitset *more);

/* The first number from `from` on, or NONE. */
size_t bitset_next(const struct bitset *set, size_t from);

/* "0-7,64-71" */
bool bitset_parse_list(const char *text, struct bitset *set);
struct bitset_text bitset_format(const struct bitset *set);

/* Hexadecimal, whole ("0x1ff00000000") or in groups of 32 bits ("0x01ff,,0x0"). */
bool bitset_parse_mask(const char *text, struct bitset *set);

bool get_own_cpus(struct bitset *cpus);
bool set_own_cpus(const struct bitset *cpus);
