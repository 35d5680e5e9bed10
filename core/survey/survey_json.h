/* A survey as JSON, for the wire and for snapshots. */
#pragma once

#include "core/base/json.h"
#include "core/base/record.h"
#include "core/survey/survey.h"

extern const struct field survey_fields[];

/* It also checks that the parts fit together. */

/* Whatever the input, a survey that this accepts has no NULL name and no index out of range. */
bool survey_from_json(struct arena *arena, const json_t *json, struct survey *survey, struct error *error);
