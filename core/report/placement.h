/* One node's placement, as a table and as JSON. */
#pragma once

#include "core/model/node/binding.h"
#include "core/runtime/json.h"

const char *placement_table(struct arena *arena, const struct place_request *request,
                            const struct task_binding *bindings);
json_t *placement_json(const struct place_request *request, const struct task_binding *bindings);
