/* Who is to blame for failed networks, and the likely cause. */
#pragma once

#include "core/plan/planner.h"

/* Adds the nodes at fault, a line for each of the first failures, and the cause. */
void explain_failures(struct planner *planner, struct finding *finding, const struct network_set *failed);

/* The result that came furthest among a network's misses; RESULT_PASSED where it has none. */
enum result furthest_failure(const struct planner *planner, const struct network *network);
