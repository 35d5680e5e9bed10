/* A string that grows inside an arena. */
#pragma once

#include "core/runtime/arena.h"
#include "core/util/hostlist.h"

struct text {
    struct arena *arena;
    char *string;
    size_t length, capacity;
};

struct text text_new(struct arena *arena);
void text_add(struct text *text, const char *format, ...) PRINTF_LIKE(2, 3);

void text_append(struct text *text, const char *string);

/* Adds an item to a list: the separator comes first, unless the text is empty. */
void text_item(struct text *text, const char *separator, const char *item);

/* A copy that is valid UTF-8 and holds no control characters, for text that came from a user or another node. */
const char *printable(struct arena *arena, const char *string);

void strings_add(struct arena *arena, struct strings *list, const char *string);

/* Node lists in an arena. The last two give hostlist_print's full and brief forms. */
bool hostlist_expand(struct arena *arena, const char *text, struct strings *nodes, struct error *error);
const char *hostlist_compress(struct arena *arena, const struct strings *nodes);
const char *hostlist_brief(struct arena *arena, const struct strings *nodes);
