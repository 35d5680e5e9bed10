/* A plan in words, and as JSON. Both are pure. */
#pragma once

#include "core/model/plan.h"
#include "core/runtime/json.h"

enum { MAX_MESSAGE_LINES = 20 };

/* The step's one message, or "" where all is well. */
const char *report_message(struct arena *arena, const struct step *step, const struct plan *plan);

/* The plan with the reason for each choice, for `verbose`. */
const char *report_plan(struct arena *arena, const struct step *step, const struct plan *plan);

const char *verdict_name(enum outcome outcome);
json_t *report_json(const struct step *step, const struct plan *plan);
json_t *findings_json(const struct plan *plan);

/* Writes the report, prints the message and logs the findings, as the options ask. A report that fails is a finding of
 * its own. */
void report_publish(struct arena *arena, const struct step *step, struct plan *plan, bool silent);
