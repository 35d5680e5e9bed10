/* Small additions to jansson. Readers take NULL or a value of another type as missing. */
#pragma once

#include "core/runtime/arena.h"
#include "core/util/net/address.h"

#include <jansson.h>

/* For a process that reads thousands of messages: each has hundreds of small values, and malloc caches only seven. */
void json_reuse_memory(void);

/* Null for NULL. JSON cannot hold broken UTF-8, so such text is made printable. */
json_t *json_text(const char *string);
json_t *json_texts(const char *const *strings, size_t count);
json_t *json_address(const struct address *address);

/* A copy in the arena, or `fallback`. */
const char *json_get_text(struct arena *arena, const json_t *object, const char *key, const char *fallback);

/* Both give 0 for anything but an integer from 0 to `limit`. */
uint64_t json_to_number(const json_t *value, uint64_t limit);
uint64_t json_get_number(const json_t *object, const char *key, uint64_t limit);

bool json_get_flag(const json_t *object, const char *key);

/* Both take the value over. */
const char *json_compact(struct arena *arena, json_t *value);
const char *json_pretty(struct arena *arena, json_t *value);
