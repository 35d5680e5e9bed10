/* One node's placement, as a table and as JSON. */
#pragma once

#include "core/base/json.h"
#include "core/place/place.h"

const char *placement_table(struct arena *arena, const struct place_request *request, const struct seat *seats);
json_t *placement_json(const struct place_request *request, const struct seat *seats);
