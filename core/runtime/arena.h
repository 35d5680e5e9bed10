/* Memory that is freed all at once. It ends the process when memory runs out, so the plugin must not use it. */
#pragma once

#include "core/util/base.h"

#include <stdarg.h>

struct arena {
    struct arena_block *blocks;
};

/* Returns zeroed memory, never NULL. */
void *arena_alloc(struct arena *arena, size_t count, size_t size) __attribute__((returns_nonnull));
char *arena_copy(struct arena *arena, const char *string);
char *arena_format(struct arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);
char *arena_vformat(struct arena *arena, const char *format, va_list arguments) PRINTF_LIKE(2, 0);
void arena_free(struct arena *arena);

#define ARENA_NEW(arena, type, count) ((type *)arena_alloc(arena, count, sizeof(type)))

/* Appends a zeroed item to an array that only this macro has grown, and yields a pointer to the item. */
#define ARENA_PUSH(arena, items, count) \
    ((items) = arena_grow(arena, items, count, sizeof(__typeof__(*(items)))), &(items)[(count)++])

void *arena_grow(struct arena *arena, void *items, size_t count, size_t size) __attribute__((returns_nonnull));

/* Ends the process if `memory` is NULL. */
void *must_have(void *memory) __attribute__((returns_nonnull));
