#include "core/runtime/arena.h"

#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* AddressSanitizer sees an overrun only where each allocation has a block of its own. */
enum { FIRST_BLOCK_SIZE = 512, LARGEST_BLOCK_SIZE = IS_SANITIZED ? 1 : 64 * 1024 };

struct arena_block {
    struct arena_block *next;
    size_t used, size;
    alignas(max_align_t) char bytes[];
};

void *must_have(void *memory)
{
    if (!memory) {
        fputs("comm-tune: error: out of memory\n", stderr);
        abort();
    }
    return memory;
}

/* Blocks start small, since the coordinator has an arena for each node. */
static struct arena_block *add_block(struct arena *arena, size_t bytes)
{
    const size_t header = sizeof(struct arena_block);
    const size_t usual = arena->blocks ? 2 * (arena->blocks->size + header) : FIRST_BLOCK_SIZE;
    const size_t size = LARGER(SMALLER(usual, LARGEST_BLOCK_SIZE), header + bytes);
    struct arena_block *block = must_have(malloc(size));

    *block = (struct arena_block){.next = arena->blocks, .size = size - header};
    return arena->blocks = block;
}

void *arena_alloc(struct arena *arena, size_t count, size_t size)
{
    struct arena_block *block = arena->blocks;
    size_t bytes = 0;

    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2)
        must_have(NULL);
    if (!block || block->used + bytes > block->size)
        block = add_block(arena, bytes);
    void *memory = memset(block->bytes + block->used, 0, bytes);
    block->used += (bytes + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    return memory;
}

/* The capacity is not stored: it is the count rounded up to a power of two. */
void *arena_grow(struct arena *arena, void *items, size_t count, size_t size)
{
    if (items && (count & (count - 1)) != 0)
        return items;
    void *grown = arena_alloc(arena, count ? 2 * count : 1, size);
    return items ? memcpy(grown, items, count * size) : grown;
}

char *arena_copy(struct arena *arena, const char *string)
{
    if (!string)
        return NULL;
    const size_t size = strlen(string) + 1;
    return memcpy(arena_alloc(arena, size, 1), string, size);
}

char *arena_vformat(struct arena *arena, const char *format, va_list arguments)
{
    char short_text[256];
    va_list again;

    va_copy(again, arguments);
    const int length = vsnprintf(short_text, sizeof short_text, format, arguments);
    const size_t size = (size_t)LARGER(length, 0) + 1;
    char *string = arena_alloc(arena, size, 1);

    if (size <= sizeof short_text)
        memcpy(string, short_text, size - 1);
    else
        vsnprintf(string, size, format, again);
    va_end(again);
    return string;
}

char *arena_format(struct arena *arena, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    char *string = arena_vformat(arena, format, arguments);
    va_end(arguments);
    return string;
}

void arena_free(struct arena *arena)
{
    while (arena->blocks) {
        struct arena_block *block = arena->blocks;

        arena->blocks = block->next;
        free(block);
    }
}
