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

/* clang-format off */
/* Up to 8 members, whose C types say how they are written. A missing text is read as "", a missing optional one as NULL. */
#define FIELDS(owner, ...) EACH_(PLAIN_, owner, __VA_ARGS__)
#define OPTIONAL_TEXTS(owner, ...) EACH_(OPTIONAL_, owner, __VA_ARGS__)
#define RECORD_FIELD(owner, member, table) FIELD_(owner, member, FIELD_RECORD, .fields = (table))
#define LIST_FIELD(owner, member, count, table, most) FIELD_(owner, member, FIELD_LIST, .fields = (table), \
    .size = sizeof(*((owner *)0)->member), .count_offset = offsetof(owner, count), .limit = (most))
#define END_OF_FIELDS {0}

#define FIELD_(owner, member, kind, ...) {.key = #member, .type = (kind), .offset = offsetof(owner, member), __VA_ARGS__}
#define OPTIONAL_(owner, member) FIELD_(owner, member, FIELD_OPTIONAL_TEXT)
#define PLAIN_(owner, member) FIELD_(owner, member, _Generic(((owner *)0)->member, const char *: FIELD_TEXT, \
    bool: FIELD_FLAG, struct address: FIELD_ADDRESS, uint8_t: FIELD_NUMBER, uint16_t: FIELD_NUMBER, \
    uint32_t: FIELD_NUMBER, uint64_t: FIELD_NUMBER), .size = sizeof(__typeof__(((owner *)0)->member)))
#define EACH_(f, o, ...) NINTH_(__VA_ARGS__, EACH8_, EACH7_, EACH6_, EACH5_, EACH4_, EACH3_, EACH2_, EACH1_, )(f, o, __VA_ARGS__)
#define NINTH_(a, b, c, d, e, f, g, h, ninth, ...) ninth
#define EACH1_(f, o, a) f(o, a)
#define EACH2_(f, o, a, ...) f(o, a), EACH1_(f, o, __VA_ARGS__)
#define EACH3_(f, o, a, ...) f(o, a), EACH2_(f, o, __VA_ARGS__)
#define EACH4_(f, o, a, ...) f(o, a), EACH3_(f, o, __VA_ARGS__)
#define EACH5_(f, o, a, ...) f(o, a), EACH4_(f, o, __VA_ARGS__)
#define EACH6_(f, o, a, ...) f(o, a), EACH5_(f, o, __VA_ARGS__)
#define EACH7_(f, o, a, ...) f(o, a), EACH6_(f, o, __VA_ARGS__)
#define EACH8_(f, o, a, ...) f(o, a), EACH7_(f, o, __VA_ARGS__)
/* clang-format on */

json_t *record_to_json(const struct field *fields, const void *record);

/* The same for the wire, where each item of a list is a row of values in the table's order. That parses far faster. */
json_t *record_to_rows(const struct field *fields, const void *record);

json_t *record_to_row(const struct field *fields, const void *record);

/* Takes either form, and sets every field of the table. */
bool record_from_json(struct arena *arena, const struct field *fields, const json_t *json, void *record,
                      struct error *error);
