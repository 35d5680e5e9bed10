/* Why a port is on no rail, and which node is at fault. A node is blamed only where other nodes pass the same test. */
#include "core/plan/rdma/fabric.h"

struct fact failure_fact(struct planner *planner, size_t from, const struct rdma_outcome *outcome)
{
    static const enum fact_kind kinds[] = {[RDMA_SILENT] = FACT_RDMA_TIMED_OUT,
                                           [RDMA_UNREACHABLE] = FACT_RDMA_UNREACHABLE,
                                           [RDMA_NO_GID] = FACT_RDMA_NO_GID,
                                           [RDMA_CORRUPT] = FACT_RDMA_CORRUPT};

    return (struct fact){kinds[outcome->result], node_name(planner, from), node_name(planner, outcome->node),
                         .error = outcome->error};
}

void explain_port(struct planner *planner, struct finding *finding, size_t node, size_t port)
{
    const struct rdma_port *own = node_port(planner, node, port);
    const struct port_results results = results_of_port(planner, node, port);
    struct fact fact = {port_is_down(own) ? FACT_PORT_DOWN : FACT_PORT_UNPAIRED, node_name(planner, node),
                        .device = port_name(planner, own), .found = own->state};

    if (results.failure) {
        fact = failure_fact(planner, results.failure_from, results.failure);
        fact.device = port_name(planner, node_port(planner, results.failure_from, results.failure->from.port));
        fact.peer_device = port_name(planner, node_port(planner, results.failure->node, results.failure->to.port));
        finding->provisional = true;
        if (results.failure->result == RDMA_SILENT && own->link_layer == LINK_ETHERNET)
            finding->cause = FACT_ROCE_TIMED_OUT;
    }
    add_detail(planner, finding, fact);
}

bool port_is_unused(const struct planner *planner, size_t node, size_t port)
{
    return port != NONE && port_is_active(node_port(planner, node, port)) && !rail_of_port(planner, node, port);
}

struct position_results results_of_position(const struct planner *planner, const struct position *position)
{
    struct position_results all = {position, NONE};

    for (size_t node = planner->step->node_count; node-- > 0;) {
        if (port_is_unused(planner, node, port_at_position(planner, node, position))) {
            all.first = node;
            all.unused++;
        }
    }
    for (size_t node = 0; all.unused > 0 && node < planner->step->node_count; node++) {
        const size_t port = port_at_position(planner, node, position);
        const struct port_results results =
            port == NONE ? (struct port_results){0} : results_of_port(planner, node, port);

        all.any_passed |= results.passed_peers > 0 || (results.has_passed && port_is_unused(planner, node, port));
        all.pair_passed |= results.passed_peers > 0;
        all.any_failed |= results.failure != NULL;
        all.has_dead_port |= results.failure && !results.has_passed;
    }
    return all;
}

/* Its port is down, missing or reaches nothing; or else the fabric is split, and it is in the smaller part. */
bool is_at_fault(const struct planner *planner, const struct position_results *all, size_t node)
{
    const size_t port = port_at_position(planner, node, all->position);

    if (port == NONE || !port_is_active(node_port(planner, node, port)))
        return true;
    const struct port_results own = results_of_port(planner, node, port);

    if (all->has_dead_port)
        return all->any_passed && own.failure && !own.has_passed;
    return all->pair_passed && all->unused == planner->step->node_count && own.failed_peers > own.passed_peers + 1;
}

void blame_marked(struct planner *planner, struct finding *finding, const bool *marked)
{
    for (size_t node = 0; finding && node < planner->step->node_count; node++)
        if (marked[node])
            blame(planner, finding, node);
}
