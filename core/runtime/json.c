#include "core/runtime/json.h"

#include "core/util/message.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>

enum { SIZE_STEP = 16, SIZE_CLASSES = 16 };

/* Freed blocks by size, each holding the address of the next. They came from malloc, so free() takes them too. */
static _Thread_local void *spare_blocks[SIZE_CLASSES];

static void *take_block(size_t size)
{
    const size_t class = (size + SIZE_STEP - 1) / SIZE_STEP;
    void **block = class < SIZE_CLASSES ? spare_blocks[class] : NULL;

    if (!block)
        return malloc(class < SIZE_CLASSES ? LARGER(class, 1) * SIZE_STEP : size);
    spare_blocks[class] = *block;
    return block;
}

static void keep_block(void *block)
{
    const size_t class = malloc_usable_size(block) / SIZE_STEP;

    if (class == 0 || class >= SIZE_CLASSES) {
        free(block);
    } else {
        *(void **)block = spare_blocks[class];
        spare_blocks[class] = block;
    }
}

void json_reuse_memory(void)
{
    /* AddressSanitizer must see each free. */
    if (!IS_SANITIZED)
        json_set_alloc_funcs(take_block, keep_block);
}

json_t *json_text(const char *string)
{
    if (!string)
        return json_null();
    json_t *value = json_string(string);
    if (!value) {
        char *copy = must_have(strdup(string));

        value = json_string(make_printable(copy));
        free(copy);
    }
    return value;
}

json_t *json_texts(const char *const *strings, size_t count)
{
    json_t *list = json_array();

    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_text(strings[i]));
    return list;
}

json_t *json_address(const struct address *address)
{
    return address->family == AF_UNSPEC ? json_null() : json_string(address_cidr(address).text);
}

const char *json_get_text(struct arena *arena, const json_t *object, const char *key, const char *fallback)
{
    const char *string = json_string_value(json_object_get(object, key));

    return string ? arena_copy(arena, string) : fallback;
}

uint64_t json_to_number(const json_t *value, uint64_t limit)
{
    const json_int_t number = json_integer_value(value);

    return number > 0 && (uint64_t)number <= limit ? (uint64_t)number : 0;
}

uint64_t json_get_number(const json_t *object, const char *key, uint64_t limit)
{
    return json_to_number(json_object_get(object, key), limit);
}

bool json_get_flag(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

static const char *dump(struct arena *arena, json_t *value, size_t flags, const char *ending)
{
    char *dumped = must_have(json_dumps(value, flags));
    const char *kept = arena_format(arena, "%s%s", dumped, ending);

    free(dumped);
    json_decref(value);
    return kept;
}

const char *json_compact(struct arena *arena, json_t *value)
{
    return dump(arena, value, JSON_COMPACT, "");
}

const char *json_pretty(struct arena *arena, json_t *value)
{
    return dump(arena, value, JSON_INDENT(2) | JSON_REAL_PRECISION(6), "\n");
}
