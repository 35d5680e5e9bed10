/* The findings about links that work, but are slower than their peers or have another MTU. */
#include "core/plan/rdma/fabric.h"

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
        /* After two faults, a rail can join ports from different positions, which need not be of one rate. */
        const uint32_t rate = SMALLER(rail->rate, position_of_port(planner, node, rail->ends[node].port)->class.rate);

        if (port->rate != 0 && port->rate < rate)
            add_detail(planner, note_node(planner, slow, FINDING_RDMA_SLOW_LINK, node, FACT(RDMA_SLOW_LINK)),
                       FACT(PORT_RATE, .node = name, .device = port_name(planner, port), .measured = port->rate,
                            .expected = rate));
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
