/* Which nodes are at fault for failed networks, and the likely cause. */
#pragma once

#include "core/plan/planner.h"

/* Adds the nodes at fault, a fact for each of the first failures, and the cause. */
void explain_failures(struct planner *planner, struct finding *finding, const struct network_set *failed);

/* The result that got furthest among a network's failed probes; RESULT_PASSED where it has none. */
enum result furthest_failure(const struct planner *planner, const struct network *network);

/* loss.c. `alternative` is NULL where the job runs on that network all the same. */
void explain_packet_loss(struct planner *planner, const struct network *network, const char *alternative);
