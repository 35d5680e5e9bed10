/*
 * Turns a struct into JSON and back, from one table of its fields. A field's key is its member's name, so renaming a
 * member changes the format. Zeros are left out, and unknown keys are ignored.
 */
#pragma once

#include "core/runtime/json.h"

enum field_type { FIELD_TEXT, FIELD_OPTIONAL_TEXT, FIELD_NUMBER, FIELD_FLAG, FIELD_ADDRESS, FIELD_RECORD, FIELD_LIST };

struct field {
    const char *key;
    enum field_type type;
    size_t offset, size;        /* a list's size is that of one item */
    const struct field *fields; /* of a record, or of a list's items */
    size_t count_offset, limit;
};

/* A missing text is read as "", a missing optional one as NULL. A number is an unsigned integer or an enum. */
/* clang-format off */
#define FIELD_(owner, member, kind, ...) {.key = #member, .type = (kind), .offset = offsetof(owner, member), __VA_ARGS__}
#define TEXT_FIELD(owner, member) FIELD_(owner, member, FIELD_TEXT)
#define OPTIONAL_TEXT_FIELD(owner, member) FIELD_(owner, member, FIELD_OPTIONAL_TEXT)
#define NUMBER_FIELD(owner, member) FIELD_(owner, member, FIELD_NUMBER, .size = sizeof(__typeof__(((owner *)0)->member)))
#define FLAG_FIELD(owner, member) FIELD_(owner, member, FIELD_FLAG)
#define ADDRESS_FIELD(owner, member) FIELD_(owner, member, FIELD_ADDRESS)
#define RECORD_FIELD(owner, member, table) FIELD_(owner, member, FIELD_RECORD, .fields = (table))
#define LIST_FIELD(owner, member, count, table, most) FIELD_(owner, member, FIELD_LIST, .fields = (table), \
    .size = sizeof(*((owner *)0)->member), .count_offset = offsetof(owner, count), .limit = (most))
#define END_OF_FIELDS {0}
/* clang-format on */

json_t *record_to_json(const struct field *fields, const void *record);

/* The same for the wire, where each item of a list is a row of values in the table's order. That parses far faster. */
json_t *record_to_rows(const struct field *fields, const void *record);

json_t *record_to_row(const struct field *fields, const void *record);

/* Takes either form, and sets every field of the table. */
bool record_from_json(struct arena *arena, const struct field *fields, const json_t *json, void *record,
                      struct error *error);
