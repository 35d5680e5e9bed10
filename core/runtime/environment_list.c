#include "core/runtime/environment_list.h"

#include "core/runtime/command.h"

#include <string.h>

struct list {
    struct arena *arena;
    struct arguments entries;
};

static char *const *list_entries(void *context)
{
    return ((const struct list *)context)->entries.items;
}

static bool list_change(void *context, const char *name, const char *value)
{
    struct list *list = context;
    struct arguments *entries = &list->entries;
    size_t kept = 0;

    for (size_t i = 0; i < entries->count; i++)
        if (!entry_has_name(entries->items[i], name))
            entries->items[kept++] = entries->items[i];
    entries->items[entries->count = kept] = NULL;
    if (value)
        arguments_add(list->arena, entries, arena_format(list->arena, "%s=%s", name, value));
    return true;
}

struct environment environment_from_block(struct arena *arena, const char *block, size_t size)
{
    struct list *list = ARENA_NEW(arena, struct list, 1);

    *list = (struct list){arena, {ARENA_NEW(arena, char *, 1)}};
    for (size_t at = 0; at < size; at += strnlen(block + at, size - at) + 1)
        arguments_add(arena, &list->entries, arena_format(arena, "%.*s", (int)(size - at), block + at));
    return (struct environment){list_entries, list_change, list};
}
