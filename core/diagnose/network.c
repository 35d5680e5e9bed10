/* A stall that the network or a whole node is to blame for. */
#include "core/diagnose/evidence.h"

static bool find_link_down(struct evidence *evidence)
{
    const struct step_sample *step = evidence->step;
    const char *device = NULL;

    for (const struct node_sample *node = step->nodes; node < step->nodes + step->node_count; node++) {
        if (node->dead_link && !node->is_silent) {
            device = device ? device : node->dead_link;
            blame_node(evidence, node);
        }
    }
    if (device)
        conclude_stall(evidence, FINDING_LINK_LOST, true, FACT(LINK_DOWN, .device = device));
    return device != NULL;
}

/* Probes to a node that answers on no network at all say nothing about a link. */
static bool is_link_failure(const struct step_sample *step, const struct failed_path *path)
{
    return path->peer < step->node_count &&
           (!step->nodes[path->peer].is_silent || step->nodes[path->peer].answers_probes);
}

static void add_example(struct evidence *evidence, const struct node_sample *from, const struct failed_path *path)
{
    add_fact(evidence, FACT(FAILED_PATH, .peer = from->name, .node = evidence->step->nodes[path->peer].name,
                            .device = path->peer_device, .error.text = path->error));
}

/* A node is blamed only if it alone takes part in every failure. Of two nodes, neither can be. */
bool find_lost_link(struct evidence *evidence)
{
    const struct step_sample *step = evidence->step;
    size_t *failures = ARENA_NEW(evidence->arena, size_t, step->node_count);
    const struct node_sample *example_from = NULL;
    const struct failed_path *example = NULL;
    size_t total = 0, in_all = 0, culprit = NONE;

    if (find_link_down(evidence))
        return true;
    for (size_t from = 0; from < step->node_count; from++) {
        for (size_t i = 0; i < step->nodes[from].failed_path_count; i++) {
            const struct failed_path *path = &step->nodes[from].failed_paths[i];

            if (!is_link_failure(step, path))
                continue;
            example_from = example ? example_from : &step->nodes[from];
            example = example ? example : path;
            failures[from]++;
            failures[path->peer]++;
            total++;
        }
    }
    if (!example)
        return false;
    for (size_t node = 0; node < step->node_count; node++) {
        in_all += failures[node] == total;
        culprit = failures[node] == total && (culprit == NONE || step->nodes[node].is_silent) ? node : culprit;
    }
    /* Its silence shows that the coordinator's host cannot reach it either. */
    const bool is_single = in_all == 1 || (in_all > 1 && step->nodes[culprit].is_silent);
    for (size_t node = 0; node < step->node_count; node++)
        if (is_single ? node == culprit : failures[node] > 0)
            blame_node(evidence, &step->nodes[node]);

    const char *device = is_single && example_from == &step->nodes[culprit] ? example->device : example->peer_device;
    conclude_stall(evidence, FINDING_LINK_LOST, is_single,
                   is_single ? FACT(LINK_LOST, .device = device) : FACT(PATH_LOST, .device = device));
    add_example(evidence, example_from, example);
    return true;
}

bool find_lost_node(struct evidence *evidence)
{
    const struct step_sample *step = evidence->step;
    const uint32_t stalled_ms = measure_stall(evidence).ms;

    for (const struct node_sample *node = step->nodes; node < step->nodes + step->node_count; node++) {
        if (!node->is_silent || node->answers_probes || node->silent_ms < step->stall_ms ||
            node->silent_ms > (uint64_t)stalled_ms + WATCHER_LEAD_MS)
            continue;
        blame_ranks_of(evidence, node);
    }
    if (evidence->diagnosis.finding.nodes.count == 0)
        return false;
    conclude_stall(evidence, FINDING_NODE_LOST, true, FACT(NODE_LOST, .name = blamed_text(evidence)));
    return true;
}

/* TCP waits twice as long before each try, so after a short outage it can take as long again to resume. */
bool find_lost_connection(struct evidence *evidence)
{
    enum { LEAST_RETRANSMITS = 7 };

    EACH_RANK (rank, evidence) {
        if (rank->sample->retransmits >= LEAST_RETRANSMITS) {
            blame_node(evidence, rank->node);
            conclude_stall(evidence, FINDING_LINK_LOST, false,
                           FACT(CONNECTION_LOST, .name = ranks_text(evidence->arena, &rank->sample->rank, 1)));
            return true;
        }
    }
    return false;
}
