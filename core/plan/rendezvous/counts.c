/* Whether a launcher runs once on each node, and its node ranks and node count add up. */
#include "core/plan/rendezvous/rendezvous.h"

#include "core/plan/checks/checks.h"

/* Else the step may hold several jobs. */
static bool has_one_endpoint(const struct rendezvous_plan *plan)
{
    const struct rendezvous *first = plan->first;

    for (size_t node = 0; node < plan->planner->step->node_count; node++) {
        const struct rendezvous *own = node_rendezvous(plan, node);

        if ((first->host && !streq(own->host, first->host)) || own->port_number != first->port_number ||
            own->max_size != first->max_size || own->port.varies_by_task || own->address.varies_by_task)
            return false;
    }
    return plan->is_complete || (first->host && first->port_number);
}

void check_tasks_per_node(struct rendezvous_plan *plan)
{
    const struct step *step = plan->planner->step;
    const struct rendezvous *first = plan->first;
    const bool has_ranks = first->server == SERVER_RANK_ZERO;
    const bool shares_rank = has_ranks && first->rank.value && !first->rank.varies_by_task && first->port_number;
    const bool is_too_many = first->max_size > 1 && first->max_size == step->node_count;
    /* Recent releases of torchrun take a free port where they run alone, and then each task is a separate job. */
    const bool may_run_alone = first->max_size <= 1 && first->port.is_default && !step->options.torch;

    if (!first->is_launcher || first->server == SERVER_UNKNOWN || first->port.varies_by_task ||
        first->address.varies_by_task || (!shares_rank && !is_too_many))
        return;
    for (size_t node = 0; node < step->node_count; node++)
        if (step->nodes[node].tasks > 1)
            add_fault(plan,
                      (struct rendezvous_fault){
                          FINDING_TASKS_PER_NODE,
                          FACT(LAUNCHER_IN_EACH_TASK, .name = first->framework, .measured = step->nodes[node].tasks),
                          .node = NONE,
                          .use = shares_rank && !may_run_alone ? parameter_use(&first->rank) : USE_POSSIBLE});
}

static void add_count_fault(struct rendezvous_plan *plan, enum use use)
{
    add_fault(plan, (struct rendezvous_fault){FINDING_NODE_COUNT,
                                              FACT(NODE_COUNT, .found = plan->first->framework,
                                                   .expected = (double)world_size(plan->planner->step)),
                                              .parameter = &plan->first->size, .node = NONE, .use = use});
}

void check_node_ranks(struct rendezvous_plan *plan)
{
    struct planner *planner = plan->planner;
    const struct rendezvous *first = plan->first;
    const size_t nodes = planner->step->node_count;

    if (!first->is_launcher || first->server != SERVER_RANK_ZERO || first->max_size == 1 || !has_one_endpoint(plan))
        return;
    size_t *holders = ARENA_NEW(planner->arena, size_t, nodes); /* by rank: the node, plus 1 */

    for (size_t node = 0; node < nodes; node++) {
        const struct parameter *parameter = &node_rendezvous(plan, node)->rank;
        const size_t rank = rendezvous_rank(node_rendezvous(plan, node));
        struct rendezvous_fault fault = {FINDING_NODE_RANK, .parameter = parameter, .node = NONE, .use = USE_CERTAIN};

        if (rank == NONE)
            continue;
        if (parameter->is_settable)
            offer_variable(planner, node, parameter->name, parameter->value, "the default is 0 on every node");
        if (first->max_size > 0 && rank >= first->max_size && first->max_size < world_size(planner->step)) {
            add_count_fault(plan, parameter_use(parameter));
        } else if (first->max_size > 0 && rank >= first->max_size) {
            fault.summary = FACT(NODE_RANK_TOO_HIGH, .node = node_name(planner, node), .expected = first->max_size - 1);
            fault.use = parameter_use(&first->size);
        } else if (rank < nodes && holders[rank]) {
            fault.summary =
                FACT(SAME_NODE_RANK, .node = node_name(planner, holders[rank] - 1), .peer = node_name(planner, node));
            fault.use = first->max_size > 0 ? USE_CERTAIN : USE_POSSIBLE; /* else each node may run alone */
        } else if (rank < nodes) {
            holders[rank] = node + 1;
        }
        /* A key of a configuration file is the same for all nodes, so the advice names its option. */
        if (parameter->name && parameter->source && !parameter->is_default && *parameter->name != '-')
            fault.summary.name = arena_format(planner->arena, "--%s", parameter->name);
        if (fault.summary.kind != FACT_NONE)
            add_fault(plan, fault);
    }
}

/* More launchers may join from another step or job, and spare ones may wait. So this is never certain. */
void check_node_count(struct rendezvous_plan *plan)
{
    const struct step *step = plan->planner->step;
    const struct rendezvous *first = plan->first;
    const bool has_all_nodes = first->job_nodes == step->node_count;
    const bool shares_server = plan->endpoint != NONE && has_one_endpoint(plan);

    if (first->is_launcher && first->server != SERVER_UNKNOWN && first->max_size > 0 &&
        ((has_all_nodes && first->min_size > world_size(step)) ||
         (shares_server && first->max_size < world_size(step))))
        add_count_fault(plan, USE_POSSIBLE);
}
