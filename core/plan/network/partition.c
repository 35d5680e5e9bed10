/* Whether the probes show that no job can get through, whichever side connects and however small its messages are. */
#include "core/plan/planner.h"

bool node_reaches(const struct planner *planner, size_t from, size_t to, const size_t *endpoints)
{
    const struct probe_results *results = &planner->step->nodes[from].probe_results;

    for (size_t i = 0; i < node_inventory(planner, to)->endpoint_count; i++) {
        const struct endpoint_target *target = &planner->targets->endpoints[to][i];
        bool failed = target->status != ENDPOINT_PROBED || (endpoints && endpoints[to] != i);

        if (target->status == ENDPOINT_FORBIDDEN && !endpoints)
            return true; /* not tested */
        for (size_t j = 0; !failed && j < results->failure_count; j++) {
            const struct probe_failure *failure = &results->failures[j];

            failed = failure->node == to && failure->endpoint == i && failure->path == PATH_ROUTED &&
                     failure->result != RESULT_STALLED;
        }
        if (!failed)
            return true;
    }
    return false;
}

bool is_partitioned(const struct planner *planner, const size_t *endpoints, bool needs_both_directions)
{
    const size_t count = planner->step->node_count;
    size_t *queue = ARENA_NEW(planner->arena, size_t, count), found = 1, peers[MAX_PEERS];
    bool *seen = ARENA_NEW(planner->arena, bool, count);

    seen[0] = true;
    for (size_t next = 0; next < found; next++) {
        const size_t node = queue[next];

        for (size_t i = choose_peers(node, count, peers); i-- > 0;) {
            if (!seen[peers[i]] &&
                node_reaches(planner, node, peers[i], endpoints) + node_reaches(planner, peers[i], node, endpoints) >
                    needs_both_directions) {
                seen[peers[i]] = true;
                queue[found++] = peers[i];
            }
        }
    }
    return found < count;
}
