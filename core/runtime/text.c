#include "core/runtime/text.h"

#include "core/util/message.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct text text_new(struct arena *arena)
{
    enum { FIRST_CAPACITY = 48 };

    return (struct text){.arena = arena, .string = arena_alloc(arena, FIRST_CAPACITY, 1), .capacity = FIRST_CAPACITY};
}

static void make_room(struct text *text, size_t more)
{
    if (text->length + more < text->capacity)
        return;
    text->capacity = 2 * (text->length + more + 1);
    text->string = memcpy(arena_alloc(text->arena, text->capacity, 1), text->string, text->length);
}

void text_append(struct text *text, const char *string)
{
    const size_t length = strlen(string);

    make_room(text, length);
    memcpy(text->string + text->length, string, length + 1);
    text->length += length;
}

void text_add(struct text *text, const char *format, ...)
{
    for (;;) {
        va_list arguments;

        va_start(arguments, format);
        const int added = vsnprintf(text->string + text->length, text->capacity - text->length, format, arguments);
        va_end(arguments);
        if (added < 0)
            return;
        if (text->length + (size_t)added < text->capacity) {
            text->length += (size_t)added;
            return;
        }
        make_room(text, (size_t)added);
    }
}

void text_item(struct text *text, const char *separator, const char *item)
{
    text_append(text, text->length ? separator : "");
    text_append(text, item);
}

const char *printable(struct arena *arena, const char *string)
{
    return make_printable(arena_copy(arena, string));
}

void strings_add(struct arena *arena, struct strings *list, const char *string)
{
    *ARENA_PUSH(arena, list->items, list->count) = string;
}

struct expansion {
    struct arena *arena;
    struct strings *nodes;
};

static bool add_node(void *context, const char *name)
{
    const struct expansion *expansion = context;

    strings_add(expansion->arena, expansion->nodes, arena_copy(expansion->arena, name));
    return true;
}

bool hostlist_expand(struct arena *arena, const char *text, struct strings *nodes, struct error *error)
{
    return hostlist_each(text, add_node, &(struct expansion){arena, nodes}) ||
           FAIL(error, "'%.100s' is not a list of at most %d nodes, of at most %d characters each", text, MAX_NODES,
                MAX_NODE_NAME);
}

static const char *hostlist_text(struct arena *arena, const struct strings *nodes, enum hostlist_form form)
{
    char *buffer = NULL;
    size_t size = 0;
    FILE *out = must_have(open_memstream(&buffer, &size));

    hostlist_print(out, nodes, form);
    fclose(out);
    const char *text = arena_copy(arena, must_have(buffer));
    free(buffer);
    return text;
}

const char *hostlist_compress(struct arena *arena, const struct strings *nodes)
{
    return hostlist_text(arena, nodes, HOSTLIST_FULL);
}

const char *hostlist_brief(struct arena *arena, const struct strings *nodes)
{
    return hostlist_text(arena, nodes, HOSTLIST_BRIEF);
}
