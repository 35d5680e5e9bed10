/* The findings about the active ports that the job does not get, each with the bandwidth that this costs. */
#include "core/plan/rdma/fabric.h"

static double total_rate(const struct rail_set *set)
{
    double total = 0;

    for (size_t i = 0; i < set->count; i++)
        total += set->rails[i]->rate;
    return total;
}

static void add_cost(struct planner *planner, struct finding *finding, double lost, const struct rail_set *set)
{
    if (lost > 0)
        add_detail(planner, finding, FACT(RDMA_COST, .measured = lost, .expected = lost + total_rate(set)));
}

/* Whether one of the first two nodes has a port there that is not dead, and yet does not reach the set. */
static bool is_on_other_fabric(const struct planner *planner, const struct position_results *all,
                               const struct rail_set *set)
{
    for (size_t node = 0; set->count > 1 && !spans_fabrics(set) && node < 2; node++) {
        const size_t port = port_at_position(planner, node, all->position);

        if (port_is_unused(planner, node, port) &&
            (results_of_port(planner, node, port).has_passed || !all->any_failed) &&
            is_apart_from(planner, node, port, set))
            return true;
    }
    return false;
}

static bool most_nodes_have_rdma(const struct planner *planner)
{
    size_t holders = 0;

    for (size_t node = 0; node < planner->step->node_count; node++)
        holders += node_inventory(planner, node)->rdma.port_count > 0;
    return 2 * holders >= planner->step->node_count;
}

/* If most nodes have all their ports on rails, the others' spare ports are extras, such as links to storage. */
static bool most_nodes_have_a_spare_port(const struct planner *planner)
{
    size_t holders = 0;

    for (size_t node = 0; node < planner->step->node_count; node++) {
        bool has_spare = false;

        for (size_t i = 0; i < node_inventory(planner, node)->rdma.port_count; i++)
            has_spare |= position_of_port(planner, node, i) && !rail_of_port(planner, node, i);
        holders += has_spare;
    }
    return 2 * holders >= planner->step->node_count;
}

/* Where the ports that failed have more bandwidth than the set, they were the compute rails, and it is for storage. */
static bool is_outweighed(const struct planner *planner, const struct rail_set *set)
{
    double failed = 0;

    for (size_t port = 0; port < node_inventory(planner, 0)->rdma.port_count; port++) {
        const struct position *position = position_of_port(planner, 0, port);

        if (position && position->class.verdict == RAIL_USED && position->active == planner->step->node_count &&
            port_is_unused(planner, 0, port))
            failed += position->class.rate;
    }
    return failed > total_rate(set);
}

/* Whether it would have been a compute rail. */
static bool is_a_loss(const struct planner *planner, const struct position_results *all, const struct rail_set *set)
{
    const struct rail_class *class = &all->position->class;
    bool any_next_to_gpu = false, shares_gpu = false;
    uint32_t slowest = UINT32_MAX;

    if (set->count == 0)
        return class->verdict == RAIL_USED && most_nodes_have_rdma(planner);
    for (size_t i = 0; i < set->count; i++) {
        any_next_to_gpu |= rail_port(planner, set->rails[i], 0)->gpu != 0;
        shares_gpu |= rail_port(planner, set->rails[i], 0)->gpu == class->gpu;
        slowest = SMALLER(slowest, set->rails[i]->rate);
    }
    if (class->verdict != RAIL_USED || (any_next_to_gpu && class->gpu == 0))
        return false;
    if (class->preferred || (class->gpu != 0 && !shares_gpu) || is_outweighed(planner, set))
        return true;
    /* Ports that reach nothing on any node are for management, unless they are as fast as the rails. */
    const bool reaches_nothing = !all->any_passed && all->position->active == planner->step->node_count;
    const bool is_slower =
        class->rate < slowest || (class->rate == slowest && class->link_layer != set->rails[0]->link_layer);

    return 2 * all->position->active >= planner->step->node_count && most_nodes_have_a_spare_port(planner) &&
           !(reaches_nothing && is_slower) && class->rate >= slowest / RATE_GAP &&
           !is_on_other_fabric(planner, all, set);
}

/* One fact for the first node at fault; where none is known to be, for the first that has a failed probe. */
static size_t explain_position(struct planner *planner, struct finding *finding, const struct position_results *all,
                               bool *at_fault)
{
    size_t shown = NONE, failed = NONE;

    for (size_t node = 0; node < planner->step->node_count; node++) {
        if (is_at_fault(planner, all, node)) {
            at_fault[node] = true;
            shown = SMALLER(shown, node);
        } else if (failed == NONE &&
                   results_of_port(planner, node, port_at_position(planner, node, all->position)).failure) {
            failed = node;
        }
    }
    const size_t node = shown != NONE ? shown : failed != NONE ? failed : all->first;
    const size_t port = port_at_position(planner, node, all->position);

    if (port != NONE)
        explain_port(planner, finding, node, port);
    else
        add_detail(
            planner, finding,
            FACT(PORT_MISSING, .node = node_name(planner, node), .device = port_name(planner, all->position->port)));
    return port != NONE ? node : all->first;
}

struct unused_ports {
    struct position_results *items;
    size_t count;
};

static const char *name_on_node(struct planner *planner, const struct position *position, size_t node)
{
    return port_name(planner, node_port(planner, node, port_at_position(planner, node, position)));
}

/* Two faults on different nodes can leave ports that make one more rail, so this is the largest loss of any node. */
static double lost_rate(const struct planner *planner, const struct unused_ports *lost)
{
    double most = 0;

    for (size_t node = 0; node < planner->step->node_count; node++) {
        double sum = 0;

        for (const struct position_results *all = lost->items; all < lost->items + lost->count; all++)
            sum += port_is_unused(planner, node, port_at_position(planner, node, all->position))
                       ? all->position->class.rate
                       : 0;
        most = LARGER(most, sum);
    }
    return most;
}

static void report_lost(struct planner *planner, const struct rail_set *set, const struct unused_ports *lost)
{
    struct finding *finding =
        add_finding(planner, set->count ? FINDING_RAIL_LOST : FINDING_RDMA_FALLBACK, FACT(RAIL_FAILED));
    bool *at_fault = ARENA_NEW(planner->arena, bool, planner->step->node_count);
    struct text names = text_new(planner->arena);

    add_cost(planner, finding, lost_rate(planner, lost), set);
    for (size_t i = 0; i < lost->count; i++) {
        const size_t node = explain_position(planner, finding, &lost->items[i], at_fault);

        text_item(&names, ",", name_on_node(planner, lost->items[i].position, node));
        if (i == 0)
            finding->summary.alternative = set->count ? rail_names(planner, set, node) : "TCP";
    }
    blame_marked(planner, finding, at_fault);
    finding->summary.device = names.string;
    extend_wait(planner, finding->provisional ? planner->step->timeout_ms / 4 : 0);
}

struct unused_report {
    struct finding *finding;
    struct text names;
};

static void note_unused(struct planner *planner, struct unused_report *report, struct fact fact)
{
    if (!report->finding)
        report->finding = add_finding(planner, FINDING_RAIL_UNUSED, FACT(RAILS_UNUSED));
    text_item(&report->names, ",", fact.device);
    report->finding->summary.device = report->names.string;
    report->finding->summary.measured += fact.measured;
    add_detail(planner, report->finding, fact);
}

void explain_lost_rails(struct planner *planner, const struct rail_set *set)
{
    const struct rdma_targets *targets = &planner->targets->rails;
    const struct plan *plan = &planner->plan;
    struct unused_report report = {.names = text_new(planner->arena)};
    struct unused_ports lost = {0};

    for (const struct rail *rail = plan->rails; rail < plan->rails + plan->rail_count; rail++)
        if (!rail->chosen)
            note_unused(planner, &report,
                        FACT(PORT_UNUSED, .node = node_name(planner, 0), .device = rail->name, .measured = rail->rate,
                             .found = rail->remark));
    for (size_t i = 0; i < targets->position_count; i++) {
        const struct position_results all = results_of_position(planner, &targets->positions[i]);

        if (all.unused > 0 && is_a_loss(planner, &all, set))
            *ARENA_PUSH(planner->arena, lost.items, lost.count) = all;
        else if (all.unused > 0)
            note_unused(planner, &report,
                        FACT(PORT_UNUSED, .node = node_name(planner, all.first),
                             .device = name_on_node(planner, all.position, all.first),
                             .measured = all.position->class.rate,
                             .found = "does not reach every node, and is no compute rail"));
    }
    if (lost.count > 0)
        report_lost(planner, set, &lost);
}

/* Names the first node on which the rail is at another position, or has another GID. */
static struct fact conflict_fact(struct planner *planner, const struct rail *rail, enum rail_verdict verdict)
{
    const size_t last = planner->step->node_count - 1;
    size_t node = verdict == RAIL_OTHER_GID ? 0 : SMALLER(first_node_out_of_position(planner, rail), last);

    while (verdict == RAIL_OTHER_GID && node < last &&
           rail->ends[node].gid == planner->targets->rails.ports[node][rail->ends[node].port].own_gid)
        node++;
    return (struct fact){verdict == RAIL_OTHER_GID ? FACT_PORT_NEEDS_GID : FACT_PORT_MISCABLED,
                         node_name(planner, node),
                         node_name(planner, 0),
                         port_name(planner, rail_port(planner, rail, node)),
                         rail->name,
                         .found = arena_format(planner->arena, "%u", rail->ends[node].gid)};
}

void explain_nccl_conflicts(struct planner *planner, const struct rail_set *nccl)
{
    struct rail_set left_out = {0};

    for (size_t i = 0; i < planner->plan.rail_count; i++)
        if (nccl->verdicts[i] >= RAIL_OUT_OF_ORDER && planner->plan.rails[i].chosen)
            *ARENA_PUSH(planner->arena, left_out.rails, left_out.count) = &planner->plan.rails[i];
    if (left_out.count == 0)
        return;
    struct finding *finding =
        add_finding(planner, FINDING_RAIL_LOST, FACT(RAIL_CONFLICT, .device = rail_names(planner, &left_out, 0)));

    add_cost(planner, finding, total_rate(&left_out), nccl);
    for (size_t i = 0; i < left_out.count; i++)
        add_detail(planner, finding,
                   conflict_fact(planner, left_out.rails[i], nccl->verdicts[left_out.rails[i] - planner->plan.rails]));
    finding->provisional = true;
}
