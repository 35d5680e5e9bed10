/* A survey as JSON, for the wire and for snapshots. */
#pragma once

#include "core/base/json.h"
#include "core/survey/survey.h"

json_t *survey_to_json(const struct survey *survey);

/* Whatever the input, a survey that this accepts has no NULL name and no index out of range. */
bool survey_from_json(struct arena *arena, const json_t *json, struct survey *survey, struct error *error);
