#include "core/base/text.h"

#include "core/base/message.h"

#include <stdio.h>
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
