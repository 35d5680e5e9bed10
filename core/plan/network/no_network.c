/* The finding for a step that has no network to run on. */
#include "core/plan/network/blame.h"

#include "core/libraries/library.h"

static bool has_passed_network(const struct plan *plan, struct text *names)
{
    for (size_t i = 0; i < plan->network_count; i++)
        if (plan->networks[i].passed)
            text_item(names, ", ",
                      arena_format(names->arena, "%s (%s)", plan->networks[i].name, plan->networks[i].subnet));
    return names->length > 0;
}

static void explain_net_option(struct planner *planner, const struct network_set *failed, const char *passed)
{
    const struct options *options = &planner->step->options;
    struct text nets = text_new(planner->arena), forbidden = text_new(planner->arena);

    for (size_t i = 0; i < options->nets.count; i++)
        text_add(&nets, "%snet=%s", i ? "," : "", options->nets.items[i]);
    for (size_t i = 0; i < options->forbidden.count; i++)
        text_item(&forbidden, ",", options->forbidden.items[i]);
    struct finding *finding = add_finding(planner, FINDING_NET_UNUSABLE,
                                          (struct fact){.kind = failed->count > 0 ? FACT_NET_FAILED : FACT_NET_UNKNOWN,
                                                        .name = nets.string,
                                                        .found = forbidden.string,
                                                        .alternative = passed});

    if (failed->count > 0)
        explain_failures(planner, finding, failed);
}

/* Where the nodes have no subnet and no interface name in common. */
static void explain_unmatched_addresses(struct planner *planner, struct finding *finding)
{
    const struct pair_table table = new_pair_table(planner);
    bool *at_fault = ARENA_NEW(planner->arena, bool, planner->step->node_count);

    for (size_t node = 0; node < planner->step->node_count; node++) {
        const struct inventory *inventory = node_inventory(planner, node);
        size_t shown = NONE;
        bool reached = false;

        for (size_t i = 0; i < inventory->endpoint_count; i++) {
            reached |= endpoint_passed(planner, node, i, PATH_ROUTED);
            if (shown == NONE || planner->targets->endpoints[node][i].status == ENDPOINT_PROBED ||
                (planner->targets->endpoints[node][i].status == ENDPOINT_FORBIDDEN &&
                 planner->targets->endpoints[node][shown].status == ENDPOINT_LOOPBACK))
                shown = i;
        }
        if (reached)
            continue;
        for (size_t i = 0; i < table.peer_count; i++)
            if (!node_reaches(planner, table.peers[node * table.peer_count + i], node, NULL))
                mark_failed(&table, table.peers[node * table.peer_count + i], node);
        if (shown != NONE)
            add_detail(planner, finding, endpoint_failure(planner, node, shown, PATH_ROUTED));
    }
    find_suspects(planner, &table, at_fault);
    assign_blame(planner, finding, &table, at_fault);
    finding->provisional = true;
}

static bool reached_by_anyone(const struct planner *planner, const struct finding *finding)
{
    for (size_t node = 0; node < planner->step->node_count; node++) {
        const struct inventory *inventory = node_inventory(planner, node);

        for (size_t i = 0; inventory->name == finding->nodes.items[0] && i < inventory->endpoint_count; i++)
            if (endpoint_was_reached(planner, node, i))
                return true;
    }
    return false;
}

/* MPI on a node with RDMA may need no TCP at all. */
static enum use needs_tcp(const struct node *node)
{
    const struct program *program = &node->resources.program;
    const bool has_rdma = node->inventory.rdma.port_count > 0 || node->inventory.has_slingshot;

    return (program_uses_mpi(program) && !has_rdma) || program_has(program, "torch.distributed") ? USE_CERTAIN
                                                                                                 : USE_POSSIBLE;
}

static bool is_certain_to_fail(const struct planner *planner)
{
    if (step_use(planner, library_nccl.use) == USE_CERTAIN)
        return planner->step->is_check || is_partitioned(planner, NULL, true);
    return step_use(planner, needs_tcp) == USE_CERTAIN && is_partitioned(planner, NULL, false);
}

static void explain_unreachable(struct planner *planner, const struct network_set *failed)
{
    struct finding *finding = add_finding(planner, FINDING_NO_NETWORK, FACT(NO_COMMON_NETWORK));

    if (failed->count > 0)
        explain_failures(planner, finding, failed);
    else
        explain_unmatched_addresses(planner, finding);

    limit_by_use(planner, finding, is_certain_to_fail(planner) ? USE_CERTAIN : USE_POSSIBLE);
    if (finding->nodes.count > 0 && !finding->on_all_nodes)
        finding->summary.kind = reached_by_anyone(planner, finding) ? FACT_PARTLY_UNREACHABLE : FACT_NODE_UNREACHABLE;
}

void explain_no_network(struct planner *planner)
{
    const struct plan *plan = &planner->plan;
    struct text passed = text_new(planner->arena);
    const bool others_work = has_passed_network(plan, &passed);
    struct network_set failed = {0};

    for (struct network *network = plan->networks; network < plan->networks + plan->network_count; network++) {
        if (network->passed)
            network->remark = "not named by net=";
        else if (network->wanted || !others_work)
            *ARENA_PUSH(planner->arena, failed.networks, failed.count) = network;
    }
    /* Whatever the finding's severity, there is nothing to fall back to until a network passes. */
    if (failed.count > 0)
        extend_wait(planner, planner->step->timeout_ms);
    if (others_work)
        explain_net_option(planner, &failed, passed.string);
    else
        explain_unreachable(planner, &failed);
}
