/* The findings about the fabric itself: rails that do not work, and links that are slower than their peers. */
#include "core/plan/rdma/fabric.h"

#include "core/util/string.h"

static struct fact outcome_fact(struct planner *planner, size_t from, const struct rdma_outcome *outcome)
{
    static const enum fact_kind kinds[] = {[RDMA_SILENT] = FACT_RDMA_TIMED_OUT,
                                           [RDMA_UNREACHABLE] = FACT_RDMA_UNREACHABLE,
                                           [RDMA_NO_GID] = FACT_RDMA_NO_GID,
                                           [RDMA_CORRUPT] = FACT_RDMA_CORRUPT};
    const struct inventory *a = node_inventory(planner, from), *b = node_inventory(planner, outcome->node);

    return (struct fact){kinds[outcome->result],
                         a->name,
                         b->name,
                         port_name(planner, &a->rdma.ports[outcome->from.port]),
                         port_name(planner, &b->rdma.ports[outcome->to.port]),
                         .error = outcome->error};
}

static bool is_failure(const struct planner *planner, size_t from, const struct rdma_outcome *outcome)
{
    return outcome->result > RDMA_UNTESTED && outcome->result <= RDMA_CORRUPT &&
           outcome->node < planner->step->node_count &&
           outcome->from.port < node_inventory(planner, from)->rdma.port_count &&
           outcome->to.port < node_inventory(planner, outcome->node)->rdma.port_count;
}

void explain_port(struct planner *planner, struct finding *finding, size_t node, size_t port)
{
    const struct rdma_port *own = &node_inventory(planner, node)->rdma.ports[port];

    for (size_t from = 0; from <= node; from++) {
        const struct probe_results *results = &planner->step->nodes[from].probe_results;

        for (const struct rdma_outcome *seen = results->rdma_outcomes;
             seen < results->rdma_outcomes + results->rdma_outcome_count; seen++) {
            if (is_failure(planner, from, seen) &&
                (from == node ? seen->from.port == port : seen->node == node && seen->to.port == port)) {
                add_detail(planner, finding, outcome_fact(planner, from, seen));
                finding->provisional = true;
                return;
            }
        }
    }
    add_detail(planner, finding,
               (struct fact){port_is_down(own) ? FACT_PORT_DOWN : FACT_PORT_UNPAIRED, node_name(planner, node),
                             .device = port_name(planner, own), .found = own->state});
}

static size_t port_on_rail(const struct planner *planner, size_t node, uint32_t label)
{
    for (size_t i = 0; i < node_inventory(planner, node)->rdma.port_count; i++)
        if (planner->targets->rails.ports[node][i].rail == label)
            return i;
    return NONE;
}

static void explain_absence(struct planner *planner, struct finding *finding, size_t node,
                            const struct rdma_port *reference_port)
{
    const struct rdma_inventory *rdma = &node_inventory(planner, node)->rdma;
    size_t down = NONE;

    for (size_t i = 0; i < rdma->port_count; i++)
        if (port_is_down(&rdma->ports[i]) && (down == NONE || streq(rdma->ports[i].device, reference_port->device)))
            down = i;
    blame(planner, finding, node);
    if (down != NONE)
        explain_port(planner, finding, node, down);
    else
        add_detail(planner, finding,
                   FACT(PORT_MISSING, .node = node_name(planner, node), .device = port_name(planner, reference_port)));
}

/* Blames the nodes that lack the rail; else those in the most failed probes. */
static void explain_rail(struct planner *planner, struct finding *finding, uint32_t label,
                         const struct rdma_port *reference_port)
{
    const size_t count = planner->step->node_count, before = finding->nodes.count;
    size_t *failures = ARENA_NEW(planner->arena, size_t, count), most = 0, shown = 0;

    for (size_t node = 0; node < count; node++) {
        const struct probe_results *results = &planner->step->nodes[node].probe_results;
        const size_t port = port_on_rail(planner, node, label);

        if (port == NONE)
            explain_absence(planner, finding, node, reference_port);
        for (const struct rdma_outcome *seen = results->rdma_outcomes;
             seen < results->rdma_outcomes + results->rdma_outcome_count; seen++) {
            if (is_failure(planner, node, seen) && seen->from.port == port) {
                failures[node]++;
                failures[seen->node]++;
                most = LARGER(most, LARGER(failures[node], failures[seen->node]));
                if (seen->result == RDMA_SILENT && reference_port->link_layer == LINK_ETHERNET)
                    finding->cause = FACT_ROCE_TIMED_OUT;
            }
        }
    }
    for (size_t node = 0, lacking = finding->nodes.count - before; lacking == 0 && node < count; node++) {
        if (3 * failures[node] <= 2 * most)
            continue;
        blame(planner, finding, node);
        if (shown++ == 0)
            explain_port(planner, finding, node, port_on_rail(planner, node, label));
    }
}

/* A port that only a few nodes have is their extra, such as a link to storage. */
static bool is_a_loss(const struct planner *planner, const struct rail_set *set, uint32_t label,
                      const struct rdma_port *reference_port)
{
    size_t holders = 0;

    for (size_t node = 0; set->count == 0 && node < planner->step->node_count; node++)
        holders += node_inventory(planner, node)->rdma.port_count > 0;
    if (set->count == 0)
        return 2 * holders >= planner->step->node_count;
    for (size_t node = 0; node < planner->step->node_count; node++) {
        const size_t port = port_on_rail(planner, node, label);

        holders += port != NONE && !rail_of_port(planner, node, port);
    }
    const struct rail *best = set->rails[0];
    if (best->preferred != lists_port(&planner->step->options.preferred, reference_port))
        return !best->preferred;
    return 2 * holders >= planner->step->node_count &&
           (reference_port->rate > best->rate ||
            (reference_port->rate == best->rate && reference_port->link_layer == best->link_layer));
}

void explain_lost_rails(struct planner *planner, const struct rail_set *set)
{
    const size_t reference = planner->targets->rails.reference;
    const struct rdma_inventory *rdma = &node_inventory(planner, reference)->rdma;
    struct text lost = text_new(planner->arena);
    struct finding *finding = NULL;

    for (size_t i = 0; i < rdma->port_count; i++) {
        const struct rdma_port *port = &rdma->ports[i];

        if (!port_is_active(port) || planner->targets->rails.ports[reference][i].forbidden ||
            rail_of_port(planner, reference, i) || !is_a_loss(planner, set, (uint32_t)i + 1, port))
            continue;
        finding = finding
                      ? finding
                      : add_finding(planner, set->count ? FINDING_RAIL_LOST : FINDING_RDMA_FALLBACK, FACT(RAIL_FAILED));
        text_item(&lost, ",", port_name(planner, port));
        explain_rail(planner, finding, (uint32_t)i + 1, port);
    }
    if (!finding)
        return;
    finding->summary.device = lost.string;
    finding->summary.alternative = set->count ? rail_names(planner, set, reference) : "TCP";
    extend_wait(planner, finding->provisional ? planner->step->timeout_ms / 4 : 0);
}

/* A narrow PCIe link is no fault if every node has it, and it is wide enough for the port's rate. */
static void check_rail(struct planner *planner, const struct rail *rail, struct finding **slow, struct finding **uneven)
{
    enum { MBPS_A_FAST_LANE = 32000 };

    size_t largest_mtu = 0;
    uint32_t widest = 0;

    for (size_t node = 0; node < planner->step->node_count; node++) {
        widest = LARGER(widest, rail_port(planner, rail, node)->pcie_width);
        if (rail_port(planner, rail, node)->mtu > rail_port(planner, rail, largest_mtu)->mtu)
            largest_mtu = node;
    }
    for (size_t node = 0; node < planner->step->node_count; node++) {
        const struct rdma_port *port = rail_port(planner, rail, node), *best = rail_port(planner, rail, largest_mtu);
        const uint32_t width = port->pcie_width;
        const char *name = node_name(planner, node);

        if (port->rate != 0 && port->rate < rail->rate)
            add_detail(planner, note_node(planner, slow, FINDING_RDMA_SLOW_LINK, node, FACT(RDMA_SLOW_LINK)),
                       FACT(PORT_RATE, .node = name, .device = port_name(planner, port), .measured = port->rate,
                            .expected = rail->rate));
        if (width != 0 && (width < widest || (width < port->pcie_max_width && width * MBPS_A_FAST_LANE < port->rate)))
            add_detail(planner, note_node(planner, slow, FINDING_RDMA_SLOW_LINK, node, FACT(RDMA_SLOW_LINK)),
                       FACT(PCIE_WIDTH, .node = name, .device = port_name(planner, port), .measured = width,
                            .expected = LARGER(widest, port->pcie_max_width)));
        if (port->mtu != 0 && port->mtu < best->mtu)
            add_detail(planner, note_node(planner, uneven, FINDING_RDMA_MTU, node, FACT(RDMA_MTU)),
                       FACT(PORT_MTU, .node = name, .device = port_name(planner, port), .measured = port->mtu,
                            .peer = node_name(planner, largest_mtu), .peer_device = port_name(planner, best),
                            .expected = best->mtu));
    }
}

void check_rdma_links(struct planner *planner, const struct rail_set *set)
{
    struct finding *slow = NULL, *uneven = NULL;

    for (size_t i = 0; i < set->count; i++)
        check_rail(planner, set->rails[i], &slow, &uneven);
}
