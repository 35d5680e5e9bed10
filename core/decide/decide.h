/* The fourth stage. It is pure: the same step always gives the same plan. */
#pragma once

#include "core/decide/map.h"
#include "core/decide/plan.h"

/* A probe that has not passed yet counts as failed, and the plan says how much patience such probes deserve. */
struct plan decide(struct arena *arena, const struct step *step, const struct map *map);
