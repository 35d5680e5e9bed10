#include "core/runtime/record.h"

#include <endian.h>
#include <string.h>

/* Where the low `size` bytes of a uint64_t start. */
#define LOW_BYTES(number, size) ((char *)&(number) + (BYTE_ORDER == BIG_ENDIAN ? sizeof(uint64_t) - (size) : 0))

static uint64_t load_number(const void *at, size_t size)
{
    uint64_t number = 0;

    memcpy(LOW_BYTES(number, size), at, size);
    return number;
}

/* False if it does not fit. */
static bool store_number(void *at, size_t size, uint64_t number)
{
    return load_number(memcpy(at, LOW_BYTES(number, size), size), size) == number;
}

static json_t *object_of(const struct field *fields, const void *record, bool as_rows);

static json_t *list_to_json(const struct field *field, const char *record, bool as_rows)
{
    const size_t count = *(const size_t *)(record + field->count_offset);
    json_t *list = count ? json_array() : NULL;
    const char *items = NULL;

    memcpy(&items, record + field->offset, sizeof items);
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, as_rows ? record_to_row(field->fields, items + i * field->size)
                                            : object_of(field->fields, items + i * field->size, as_rows));
    return list;
}

/* On the wire an empty one is left out, like a zero. */
static json_t *nested_object(const struct field *fields, const void *record, bool as_rows)
{
    json_t *object = object_of(fields, record, as_rows);

    if (!as_rows || json_object_size(object) > 0)
        return object;
    json_decref(object);
    return NULL;
}

static json_t *field_to_json(const struct field *field, const char *record, bool as_rows)
{
    const void *at = record + field->offset;

    switch (field->type) {
    case FIELD_TEXT:
    case FIELD_OPTIONAL_TEXT:
        return *(const char *const *)at ? json_text(*(const char *const *)at) : NULL;
    case FIELD_NUMBER:
        return load_number(at, field->size) ? json_integer((json_int_t)load_number(at, field->size)) : NULL;
    case FIELD_FLAG:
        return *(const bool *)at ? json_true() : NULL;
    case FIELD_ADDRESS:
        return ((const struct address *)at)->family != AF_UNSPEC ? json_address(at) : NULL;
    case FIELD_RECORD:
        return nested_object(field->fields, at, as_rows);
    case FIELD_LIST:
        return list_to_json(field, record, as_rows);
    }
    return NULL;
}

/* A zero is null, or left out at the row's end. */
json_t *record_to_row(const struct field *fields, const void *record)
{
    json_t *row = json_array();

    for (size_t i = 0; fields[i].key; i++) {
        json_t *value = field_to_json(&fields[i], record, true);

        while (value && json_array_size(row) < i)
            json_array_append_new(row, json_null());
        if (value)
            json_array_append_new(row, value);
    }
    return row;
}

static json_t *object_of(const struct field *fields, const void *record, bool as_rows)
{
    json_t *object = json_object();

    for (const struct field *field = fields; field->key; field++) {
        json_t *value = field_to_json(field, record, as_rows);

        if (value)
            json_object_set_new_nocheck(object, field->key, value);
    }
    return object;
}

json_t *record_to_json(const struct field *fields, const void *record)
{
    return object_of(fields, record, false);
}

json_t *record_to_rows(const struct field *fields, const void *record)
{
    return object_of(fields, record, true);
}

static bool read_fields(struct arena *arena, const struct field *fields, const json_t *json, bool is_item, void *record,
                        struct error *error);

static bool list_from_json(struct arena *arena, const struct field *field, const json_t *list, char *record,
                           struct error *error)
{
    const size_t count = json_array_size(list);

    if (count > field->limit)
        return FAIL(error, "\"%s\" has more than the limit of %zu items", field->key, field->limit);
    char *items = arena_alloc(arena, count, field->size);
    memcpy(record + field->offset, &items, sizeof items);
    *(size_t *)(record + field->count_offset) = count;
    for (size_t i = 0; i < count; i++)
        if (!read_fields(arena, field->fields, json_array_get(list, i), true, items + i * field->size, error))
            return false;
    return true;
}

static bool field_from_json(struct arena *arena, const struct field *field, const json_t *value, char *record,
                            struct error *error)
{
    const char *text = json_string_value(value);
    void *at = record + field->offset;
    bool valid = false;

    switch (field->type) {
    case FIELD_TEXT:
    case FIELD_OPTIONAL_TEXT:
        *(const char **)at = text || field->type == FIELD_OPTIONAL_TEXT ? arena_copy(arena, text) : "";
        valid = text;
        break;
    case FIELD_NUMBER:
        valid = store_number(at, field->size, (uint64_t)json_integer_value(value)) && json_is_integer(value);
        break;
    case FIELD_FLAG:
        *(bool *)at = json_is_true(value);
        valid = json_is_boolean(value);
        break;
    case FIELD_ADDRESS:
        *(struct address *)at = (struct address){0};
        valid = text && address_parse(text, at);
        break;
    case FIELD_RECORD:
        return record_from_json(arena, field->fields, value, at, error);
    case FIELD_LIST:
        if (!list_from_json(arena, field, value, record, error))
            return false;
        valid = json_is_array(value);
        break;
    }
    return !value || valid || FAIL(error, "\"%s\" has a value of the wrong kind", field->key);
}

static bool read_fields(struct arena *arena, const struct field *fields, const json_t *json, bool is_item, void *record,
                        struct error *error)
{
    const bool is_row = is_item && json_is_array(json);

    if (json && !json_is_object(json) && !is_row)
        return FAIL(error, "an object with \"%s\" was expected", fields->key);
    for (size_t i = 0; fields[i].key; i++) {
        const json_t *value = is_row ? json_array_get(json, i) : json_object_get(json, fields[i].key);

        if (!field_from_json(arena, &fields[i], is_row && json_is_null(value) ? NULL : value, record, error))
            return false;
    }
    return true;
}

bool record_from_json(struct arena *arena, const struct field *fields, const json_t *json, void *record,
                      struct error *error)
{
    return read_fields(arena, fields, json, false, record, error);
}
