/* Checks the ports that the job has listed for NCCL or UCX. Such a list is never changed. */
#include "core/plan/rdma/fabric.h"

#include "core/libraries/library.h"

static bool names_exactly(struct planner *planner, const char *list, const struct rdma_port *port)
{
    return nccl_list_matches(*list == '=' ? list : arena_format(planner->arena, "=%s", list), port->device,
                             port->number);
}

/* The ports of a job's list that have failed their probes. */
struct failed_ports {
    struct finding *finding;
    struct position_results *positions; /* by position, once needed */
    bool *at_fault;
};

static struct failed_ports new_failed_ports(struct planner *planner)
{
    return (struct failed_ports){
        NULL, ARENA_NEW(planner->arena, struct position_results, planner->targets->rails.position_count),
        ARENA_NEW(planner->arena, bool, planner->step->node_count)};
}

/* A port whose partner is down has not failed: the libraries skip the partner, and use the others. */
static bool has_failed(const struct planner *planner, size_t node, size_t port)
{
    return port_is_unused(planner, node, port) && results_of_port(planner, node, port).failure;
}

static void note_failed_port(struct planner *planner, struct failed_ports *failed, enum finding_kind kind,
                             struct fact summary, size_t node, size_t port)
{
    const struct position *position = position_of_port(planner, node, port);
    struct position_results *all = &failed->positions[position - planner->targets->rails.positions];

    if (!failed->finding)
        failed->finding = add_finding(planner, kind, summary);
    if (!all->position) {
        *all = results_of_position(planner, position);
        explain_port(planner, failed->finding, node, port);
    }
    failed->at_fault[node] |= is_at_fault(planner, all, node);
}

struct hca_findings {
    struct failed_ports dead, doubtful;
    struct finding *unwanted, *empty;
    bool uses_dead_port;
};

/* "mlx5_1" also matches mlx5_10. Such a match is an accident, and only a warning. */
static void check_node(struct planner *planner, const struct rail_set *nccl, size_t node, const struct setting *setting,
                       struct hca_findings *findings)
{
    const struct rdma_inventory *rdma = &node_inventory(planner, node)->rdma;
    const struct fact accident =
        FACT(PREFIX_MATCHES_BAD_PORT, .setting = setting, .alternative = rail_names(planner, nccl, node));
    size_t selected = 0;
    bool selects_dead_port = false;

    for (size_t i = 0; i < rdma->port_count; i++) {
        const struct rdma_port *port = &rdma->ports[i];
        const struct rail *rail = rail_of_port(planner, node, i);
        const bool exactly = names_exactly(planner, setting->value, port);

        if (!port_is_active(port) || !nccl_list_matches(setting->value, port->device, port->number))
            continue;
        selected++;
        const bool is_dead = has_failed(planner, node, i) && (exactly || nccl->count == 0);

        selects_dead_port |= is_dead;
        if (planner->targets->rails.ports[node][i].forbidden)
            note_forbidden(planner, node, setting, port->device);
        else if (is_dead)
            note_failed_port(planner, &findings->dead, FINDING_SETTING_UNREACHABLE,
                             FACT(SELECTS_FAILED_PORT, .setting = setting), node, i);
        else if (has_failed(planner, node, i))
            note_failed_port(planner, &findings->doubtful, FINDING_SETTING_DOUBTFUL, accident, node, i);
        else if (rail && !exactly && nccl->verdicts[rail - planner->plan.rails] > RAIL_NOT_ALLOWED)
            add_detail(planner, note_node(planner, &findings->unwanted, FINDING_SETTING_DOUBTFUL, node, accident),
                       FACT(PORT_UNUSED, .node = node_name(planner, node), .device = port_name(planner, port),
                            .measured = rail->rate, .found = verdict_text(nccl->verdicts[rail - planner->plan.rails])));
    }
    /* NCCL takes the ports nearest to its GPUs, so a step with fewer GPUs than ports may never use the dead one. */
    findings->uses_dead_port |= selects_dead_port && (nccl->count == 0 || planner->step->is_check ||
                                                      planner->step->nodes[node].resources.gpus >= selected);
    if (selected == 0)
        note_node(planner, &findings->empty, FINDING_SETTING_NO_INTERFACE, node,
                  FACT(SELECTS_NO_PORT, .setting = setting));
}

void check_nccl_list(struct planner *planner, const struct rail_set *nccl)
{
    struct hca_findings findings = {new_failed_ports(planner), new_failed_ports(planner)};

    for (size_t node = 0; node < planner->step->node_count; node++) {
        const struct setting *setting = inventory_setting(node_inventory(planner, node), "NCCL_IB_HCA");

        if (setting && *setting->value != '^')
            check_node(planner, nccl, node, setting, &findings);
    }
    blame_marked(planner, findings.dead.finding, findings.dead.at_fault);
    blame_marked(planner, findings.doubtful.finding, findings.doubtful.at_fault);
    if (!findings.uses_dead_port)
        limit_by_use(planner, findings.dead.finding, USE_POSSIBLE);
    /* With no port on any node, NCCL still runs, on TCP. */
    if (findings.empty && findings.empty->on_all_nodes)
        limit_severity(findings.empty, SEVERITY_WARNING);
}

bool ucx_list_allows_port(struct planner *planner, const char *list, const struct rdma_port *port)
{
    return list_allows(list, arena_format(planner->arena, "%s,%s", port->device, port_name(planner, port)));
}

void check_ucx_list(struct planner *planner)
{
    struct failed_ports failed = new_failed_ports(planner);

    for (size_t node = 0; node < planner->step->node_count; node++) {
        const struct inventory *inventory = node_inventory(planner, node);
        const struct setting *setting = inventory_setting(inventory, "UCX_NET_DEVICES");
        size_t dead = NONE, working = 0;

        for (size_t i = 0; setting && *setting->value != '^' && i < inventory->rdma.port_count; i++) {
            if (!port_is_active(&inventory->rdma.ports[i]) ||
                !ucx_list_allows_port(planner, setting->value, &inventory->rdma.ports[i]))
                continue;
            if (planner->targets->rails.ports[node][i].forbidden)
                note_forbidden(planner, node, setting, inventory->rdma.ports[i].device);
            else if (has_failed(planner, node, i))
                dead = i;
            else
                working++;
        }
        if (dead != NONE)
            note_failed_port(planner, &failed, working ? FINDING_SETTING_DOUBTFUL : FINDING_SETTING_UNREACHABLE,
                             FACT(SELECTS_FAILED_PORT, .setting = setting), node, dead);
    }
    blame_marked(planner, failed.finding, failed.at_fault);
}
