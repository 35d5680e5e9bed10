/* The fourth stage. It is pure: the same step always gives the same plan. */
#pragma once

#include "core/decide/map.h"
#include "core/decide/plan.h"

/* A probe that has not passed yet counts as failed, and the plan says how much patience such probes deserve. */
struct plan decide(struct arena *arena, const struct step *step, const struct map *map);

/* What a measured profile records of a node and its step. NULL where that is unknown. */
const char *step_trait(struct arena *arena, const struct node *node, const struct plan *plan, enum trait trait);
