/* An inventory as JSON, for the wire, snapshots and captures. The structs' member names are those files' keys. */
#pragma once

#include "core/model/step.h"
#include "core/runtime/record.h"

extern const struct field inventory_fields[], host_fields[], resources_fields[], node_fields[];

/* Whatever the input, an inventory that this accepts has no NULL name and no index out of range. */
bool inventory_from_json(struct arena *arena, const json_t *json, struct inventory *inventory, struct error *error);
bool inventory_is_valid(const struct inventory *inventory, struct error *error);
