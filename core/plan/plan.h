/* The plan stage. It is a pure function: the same step always gives the same plan. */
#pragma once

#include "core/model/plan.h"
#include "core/plan/targets.h"
#include "core/runtime/text.h"

/* A probe that has not passed yet counts as failed, and the plan says how long to wait for such probes. */
struct plan make_plan(struct arena *arena, const struct step *step, const struct targets *targets);

/* What a measured profile records of a node and its step. NULL where that is unknown. */
const char *step_trait(struct arena *arena, const struct node *node, const struct plan *plan, enum trait trait);

/* A finding that the job ignores is returned all the same, but is not on the plan. */
struct finding *plan_add_finding(struct arena *arena, const struct options *options, struct plan *plan,
                                 enum finding_kind kind);

/* Sorts the findings, and sets the outcome that they have in this mode. */
void plan_conclude(struct plan *plan, enum mode mode);

/* The plan when comm-tune itself has failed. */
struct plan plan_unchecked(struct arena *arena, const struct options *options, const char *cause, struct strings nodes,
                           bool is_own_error);
