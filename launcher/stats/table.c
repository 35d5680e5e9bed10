#include "launcher/stats/table.h"

void *table_find(const struct table *table, const char *name)
{
    const json_t *index = json_object_get(table->indexes, name);

    return index ? table->records[json_integer_value(index)] : NULL;
}

void *table_get(struct arena *arena, struct table *table, const char *name)
{
    const char **record = table_find(table, name);

    table->was_full |= !record && table->count == table->limit;
    if (record || table->count == table->limit)
        return record;
    table->indexes = table->indexes ? table->indexes : must_have(json_object());
    if (json_object_set_new_nocheck(table->indexes, name, json_integer((json_int_t)table->count)) != 0)
        must_have(NULL);
    record = arena_alloc(arena, 1, table->record_size);
    *record = json_object_iter_key(json_object_iter_at(table->indexes, name));
    *ARENA_PUSH(arena, table->records, table->count) = record;
    return record;
}

void table_free(struct table *table)
{
    json_decref(table->indexes);
}
