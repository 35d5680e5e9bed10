/* From the pairs that fail to the nodes at fault. A node is blamed only if other nodes pass with each other. */
#include "core/plan/network/blame.h"

struct pair_table new_pair_table(struct planner *planner)
{
    const size_t count = planner->step->node_count, each = planner->peer_count;
    struct pair_table table = {count, each, ARENA_NEW(planner->arena, size_t, count * each + MAX_PEERS),
                               ARENA_NEW(planner->arena, uint8_t, count * each)};

    for (size_t node = 0; node < count; node++)
        choose_peers(node, count, &table.peers[node * each]);
    return table;
}

static void mark(const struct pair_table *table, size_t node, size_t peer, enum failed_direction direction)
{
    for (size_t i = node * table->peer_count; i < (node + 1) * table->peer_count; i++)
        if (table->peers[i] == peer)
            table->failed[i] |= direction;
}

void mark_failed(const struct pair_table *table, size_t from, size_t to)
{
    mark(table, from, to, FAILED_OUTBOUND);
    mark(table, to, from, FAILED_INBOUND);
}

static size_t count_failed(const struct pair_table *table, size_t node, enum failed_direction directions)
{
    size_t count = 0;

    for (size_t i = node * table->peer_count; i < (node + 1) * table->peer_count; i++)
        count += (table->failed[i] & directions) != 0;
    return count;
}

static bool others_pass(const struct pair_table *table, const bool *suspects)
{
    for (size_t i = 0; i < table->node_count * table->peer_count; i++)
        if (!table->failed[i] && !suspects[i / table->peer_count] && !suspects[table->peers[i]])
            return true;
    return false;
}

/* Nodes that nobody reached; else nodes that reached nobody; else those that fail with most of their peers. */
void find_suspects(struct planner *planner, const struct pair_table *table, bool *at_fault)
{
    static const enum failed_direction tests[] = {FAILED_INBOUND, FAILED_OUTBOUND, FAILED_EITHER};
    bool *suspects = ARENA_NEW(planner->arena, bool, table->node_count);

    for (size_t test = 0; test < COUNT_OF(tests); test++) {
        const size_t least = tests[test] == FAILED_EITHER ? table->peer_count / 2 + 1 : table->peer_count;
        bool has_any = false;

        for (size_t node = 0; node < table->node_count; node++) {
            suspects[node] = count_failed(table, node, tests[test]) >= least;
            has_any |= suspects[node];
        }
        if (has_any && others_pass(table, suspects)) {
            for (size_t node = 0; node < table->node_count; node++)
                at_fault[node] |= suspects[node];
            return;
        }
    }
}

void assign_blame(struct planner *planner, struct finding *finding, const struct pair_table *table,
                  const bool *at_fault)
{
    for (size_t node = 0; node < table->node_count; node++) {
        if (at_fault[node])
            blame(planner, finding, node);
        for (size_t i = node * table->peer_count; !at_fault[node] && i < (node + 1) * table->peer_count; i++)
            if (table->failed[i] && table->peers[i] > node && !at_fault[table->peers[i]])
                add_pair(planner, finding, node, table->peers[i]);
    }
}
