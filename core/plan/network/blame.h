/* Which nodes are at fault for failed networks, and the likely cause. */
#pragma once

#include "core/plan/planner.h"

/* Adds the nodes at fault, a fact for each of the first failures, and the cause. */
void explain_failures(struct planner *planner, struct finding *finding, const struct network_set *failed);

/* The result that got furthest among a network's failed probes; RESULT_PASSED where it has none. */
enum result furthest_failure(const struct planner *planner, const struct network *network);

bool lacks_carrier_everywhere(const struct planner *planner, const struct network *network);

/* loss.c. `alternative` is NULL where the job runs on that network all the same. */
void explain_packet_loss(struct planner *planner, const struct network *network, const char *alternative);

/* suspects.c */
enum failed_direction { FAILED_OUTBOUND = 1, FAILED_INBOUND = 2, FAILED_EITHER = 3 };

/* How one test went between each node and its peers. */
struct pair_table {
    size_t node_count, peer_count;
    size_t *peers;   /* by node, then by peer */
    uint8_t *failed; /* likewise: the directions that failed */
};

struct pair_table new_pair_table(struct planner *planner);
void mark_failed(const struct pair_table *table, size_t from, size_t to);
/* Adds to `at_fault`. */
void find_suspects(struct planner *planner, const struct pair_table *table, bool *at_fault);
/* Gives the finding those nodes, and the failed pairs among the others. */
void assign_blame(struct planner *planner, struct finding *finding, const struct pair_table *table,
                  const bool *at_fault);
