/* An inventory as JSON, for the wire and for snapshots. The structs' member names are the snapshot's keys. */
#pragma once

#include "core/model/inventory.h"
#include "core/runtime/record.h"

extern const struct field inventory_fields[], host_fields[], resources_fields[];

/* Whatever the input, an inventory that this accepts has no NULL name and no index out of range. */
bool inventory_from_json(struct arena *arena, const json_t *json, struct inventory *inventory, struct error *error);
