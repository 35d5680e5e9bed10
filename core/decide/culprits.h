/* Who is to blame for failed networks, and the likely cause. */
#pragma once

#include "core/decide/decision.h"

/* Adds the nodes at fault, a line for each of the first failures, and the cause. */
void explain_failures(struct decision *decision, struct finding *finding, const struct class *failed);

/* The result that came furthest among a network's misses; RESULT_PASSED where it has none. */
enum result furthest_miss(const struct decision *decision, const struct network *network);
