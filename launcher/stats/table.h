/* Records by name, up to a limit, so that no input can use up the memory. */
#pragma once

#include "core/runtime/json.h"

struct table {
    size_t record_size, limit; /* a record starts with `const char *name` */
    json_t *indexes;
    void **records; /* in the order of their first use */
    size_t count;
    bool was_full;
};

/* NULL for a name that is not there. */
void *table_find(const struct table *table, const char *name);

/* Adds a zeroed record for a new name. NULL once the table is full. */
void *table_get(struct arena *arena, struct table *table, const char *name);

void table_free(struct table *table);
