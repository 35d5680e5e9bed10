#include "core/runtime/environment_list.h"

#include <string.h>

struct list {
    struct arena *arena;
    char **entries; /* the last one is NULL */
    size_t count;
};

static char *const *list_entries(void *context)
{
    return ((const struct list *)context)->entries;
}

static void append(struct list *list, char *entry)
{
    list->entries[list->count - 1] = entry;
    *ARENA_PUSH(list->arena, list->entries, list->count) = NULL;
}

static bool list_change(void *context, const char *name, const char *value)
{
    struct list *list = context;
    size_t kept = 0;

    for (size_t i = 0; i < list->count; i++)
        if (!list->entries[i] || !entry_has_name(list->entries[i], name))
            list->entries[kept++] = list->entries[i];
    list->count = kept;
    if (value)
        append(list, arena_format(list->arena, "%s=%s", name, value));
    return true;
}

struct environment environment_from_block(struct arena *arena, const char *block, size_t size)
{
    struct list *list = ARENA_NEW(arena, struct list, 1);

    list->arena = arena;
    *ARENA_PUSH(arena, list->entries, list->count) = NULL;
    for (size_t at = 0; at < size; at += strnlen(block + at, size - at) + 1)
        append(list, arena_format(arena, "%.*s", (int)(size - at), block + at));
    return (struct environment){list_entries, list_change, list};
}
