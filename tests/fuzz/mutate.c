/* A changed byte nearly always breaks JSON, and then only jansson is tested. So JSON is mostly changed as a tree. */
#include "tests/fuzz/fuzz.h"

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t most);

static uint64_t state;

static size_t random_below(size_t limit)
{
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(state >> 33) % limit;
}

struct member {
    json_t *parent, *value;
    const char *key; /* NULL in an array */
    size_t index;
};

/* Each value below `parent` is equally likely. */
static void pick(json_t *parent, struct member *picked, size_t *seen)
{
    const char *key = NULL;
    json_t *value = NULL;
    size_t index = 0;

    json_object_foreach (parent, key, value) {
        if (random_below(++*seen) == 0)
            *picked = (struct member){parent, value, key};
        pick(value, picked, seen);
    }
    json_array_foreach (parent, index, value) {
        if (random_below(++*seen) == 0)
            *picked = (struct member){parent, value, NULL, index};
        pick(value, picked, seen);
    }
}

/* NULL removes the value. */
static json_t *changed(const json_t *value, const json_t *other)
{
    static const json_int_t edges[] = {-1, 63, 64, 255, 1500, 4095, 4096, 65535, 100000, UINT32_MAX, INT64_MAX};
    char text[512] = "";

    if (random_below(8) == 0)
        return NULL;
    if (random_below(json_typeof(value) == json_typeof(other) ? 2 : 32) == 0)
        return json_deep_copy(other);
    if (json_is_integer(value))
        return json_integer(random_below(4) ? (json_int_t)random_below(8) : edges[random_below(COUNT_OF(edges))]);
    if (!json_is_string(value))
        return json_is_boolean(value) ? json_boolean(json_is_false(value)) : NULL;
    string_copy(text, sizeof text, json_string_value(value));
    text[LLVMFuzzerMutate((uint8_t *)text, strlen(text), sizeof text - 1)] = '\0';
    return json_text(text);
}

static void mutate(json_t *root)
{
    struct member at = {0}, other = {0};

    pick(root, &at, &(size_t){0});
    pick(root, &other, &(size_t){0});
    if (!at.value || !other.value)
        return;
    if (!at.key && random_below(2)) {
        json_array_insert_new(at.parent, at.index, json_deep_copy(at.value));
        return;
    }
    json_t *value = changed(at.value, other.value);
    if (!value)
        at.key ? json_object_del(at.parent, at.key) : json_array_remove(at.parent, at.index);
    else
        at.key ? json_object_set_new(at.parent, at.key, value) : json_array_set_new(at.parent, at.index, value);
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t most, unsigned seed)
{
    state = seed;
    json_t *root = random_below(16) ? json_loadb((const char *)bytes, size, 0, NULL) : NULL;

    if (!root)
        return LLVMFuzzerMutate(bytes, size, most);
    mutate(root);
    size = json_dumpb(root, (char *)bytes, most, JSON_COMPACT);
    json_decref(root);
    return SMALLER(size, most);
}
