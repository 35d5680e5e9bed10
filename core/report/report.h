/* A plan as text and as JSON. */
#pragma once

#include "core/model/plan.h"
#include "core/report/finding/log.h"
#include "core/report/finding/text.h"
#include "core/runtime/json.h"

enum { MAX_MESSAGE_LINES = 20 };

/* The step's one message, or "" where all is well. */
const char *report_message(struct arena *arena, const struct step *step, const struct plan *plan);

/* The plan with the reason for each choice, for `verbose`. */
const char *report_plan(struct arena *arena, const struct step *step, const struct plan *plan);

/* What `why` and `watch` say. Without a finding, only the facts of `finding` count. */
const char *report_diagnosis(struct arena *arena, const struct finding *finding, bool has_finding);

/* The lines below a finding's summary: its first details, its likely cause and its advice. */
struct strings finding_body(struct arena *arena, const struct finding *finding, size_t most_details, bool with_advice);

/* Writes the launch's line to the system log, if it has anything to say or the site logs all launches. */
void log_launch(struct arena *arena, const struct step *step, const struct plan *plan, uint32_t cost_ms);

json_t *report_json(const struct step *step, const struct plan *plan);
json_t *findings_json(const struct plan *plan);
