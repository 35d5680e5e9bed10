/* The findings about the fabric itself: rails that do not work, and links that work below their peers. */
#include "core/plan/rdma/fabric.h"

#include "core/util/string.h"

static const char *describe_outcome(struct planner *planner, size_t from, const struct rdma_outcome *outcome)
{
    static const char *const results[] = {
        [RDMA_SILENT] = "no RDMA message came through",
        [RDMA_UNREACHABLE] = "the address cannot be resolved",
        [RDMA_NO_GID] = "a port has no such GID",
        [RDMA_CORRUPT] = "an RDMA message arrived damaged",
    };
    const struct inventory *a = node_inventory(planner, from), *b = node_inventory(planner, outcome->node);

    return arena_format(planner->arena, "%s %s -> %s %s  %s", a->name,
                        port_name(planner, &a->rdma.ports[outcome->from.port]), b->name,
                        port_name(planner, &b->rdma.ports[outcome->to.port]), results[outcome->result]);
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
        const struct probe_results *probe_results = &planner->step->nodes[from].probe_results;

        for (const struct rdma_outcome *seen = probe_results->rdma_outcomes;
             seen < probe_results->rdma_outcomes + probe_results->rdma_outcome_count; seen++) {
            if (is_failure(planner, from, seen) &&
                (from == node ? seen->from.port == port : seen->node == node && seen->to.port == port)) {
                finding_detail(planner->arena, finding, "%s", describe_outcome(planner, from, seen));
                finding->provisional = true;
                return;
            }
        }
    }
    finding_detail(planner->arena, finding, "%s %s  %s", node_inventory(planner, node)->name, port_name(planner, own),
                   port_is_down(own) ? arena_format(planner->arena, "the port is %.20s", own->state)
                                     : "it is on no rail that all nodes share");
}

static size_t port_on_rail(const struct planner *planner, size_t node, uint32_t label)
{
    for (size_t i = 0; i < node_inventory(planner, node)->rdma.port_count; i++)
        if (planner->targets->rails.ports[node][i].rail == label)
            return i;
    return NONE;
}

static void explain_absence(struct planner *planner, struct finding *finding, size_t node,
                            const struct rdma_port *model)
{
    const struct rdma_inventory *rdma = &node_inventory(planner, node)->rdma;
    size_t down = NONE;

    for (size_t i = 0; i < rdma->port_count; i++)
        if (port_is_down(&rdma->ports[i]) && (down == NONE || streq(rdma->ports[i].device, model->device)))
            down = i;
    blame(planner, finding, node);
    if (down != NONE)
        explain_port(planner, finding, node, down);
    else
        finding_detail(planner->arena, finding, "%s  it has no port like %s", node_inventory(planner, node)->name,
                       port_name(planner, model));
}

/* Blames the nodes that lack the rail; else those in the most failed trials. */
static void explain_rail(struct planner *planner, struct finding *finding, uint32_t label,
                         const struct rdma_port *model)
{
    const size_t count = planner->step->node_count, before = finding->nodes.count;
    size_t *failures = ARENA_NEW(planner->arena, size_t, count), most = 0, shown = 0;

    for (size_t node = 0; node < count; node++) {
        const struct probe_results *probe_results = &planner->step->nodes[node].probe_results;
        const size_t port = port_on_rail(planner, node, label);

        if (port == NONE)
            explain_absence(planner, finding, node, model);
        for (const struct rdma_outcome *seen = probe_results->rdma_outcomes;
             seen < probe_results->rdma_outcomes + probe_results->rdma_outcome_count; seen++) {
            if (is_failure(planner, node, seen) && seen->from.port == port) {
                failures[node]++;
                failures[seen->node]++;
                most = LARGER(most, LARGER(failures[node], failures[seen->node]));
                if (seen->result == RDMA_SILENT && model->link_layer == LINK_ETHERNET)
                    finding->cause = "a firewall that drops RoCE's UDP port 4791, or a switch with a smaller MTU";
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
                      const struct rdma_port *model)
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
    if (best->preferred != lists_port(&planner->step->options.preferred, model))
        return !best->preferred;
    return 2 * holders >= planner->step->node_count &&
           (model->rate > best->rate || (model->rate == best->rate && model->link_layer == best->link_layer));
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
        finding = finding ? finding : add_finding(planner, set->count ? FINDING_RAIL_LOST : FINDING_RDMA_FALLBACK);
        text_item(&lost, ",", port_name(planner, port));
        explain_rail(planner, finding, (uint32_t)i + 1, port);
    }
    if (!finding)
        return;
    finding->headline =
        arena_format(planner->arena, "RDMA on %.100s does not work on %s, which leaves %.100s", lost.string,
                     blamed(planner, finding), set->count ? rail_names(planner, set, reference) : "TCP");
    advise_exclusion(planner, finding);
    extend_wait(planner, finding->provisional ? planner->step->timeout_ms / 4 : 0);
}

static void note_link(struct planner *planner, struct finding **finding, enum finding_kind kind, size_t node,
                      const char *detail)
{
    finding_detail(planner->arena, note_node(planner, finding, kind, node), "%s %s",
                   node_inventory(planner, node)->name, detail);
}

/* A narrow slot is how a machine was built where every node has it, and it is wide enough for the port's rate. */
static void check_rail(struct planner *planner, const struct rail *rail, struct finding **slow, struct finding **uneven)
{
    enum { MBPS_A_FAST_LANE = 32000 };
    struct arena *arena = planner->arena;
    size_t roomiest = 0;
    uint32_t widest = 0;

    for (size_t node = 0; node < planner->step->node_count; node++) {
        widest = LARGER(widest, rail_port(planner, rail, node)->pcie_width);
        if (rail_port(planner, rail, node)->mtu > rail_port(planner, rail, roomiest)->mtu)
            roomiest = node;
    }
    for (size_t node = 0; node < planner->step->node_count; node++) {
        const struct rdma_port *port = rail_port(planner, rail, node), *best = rail_port(planner, rail, roomiest);
        const uint32_t width = port->pcie_width;

        if (port->rate != 0 && port->rate < rail->rate)
            note_link(planner, slow, FINDING_RDMA_SLOW_LINK, node,
                      arena_format(arena, "%s runs at %g Gb/s, and its peers at %g", port_name(planner, port),
                                   port->rate / 1e3, rail->rate / 1e3));
        if (width != 0 && (width < widest || (width < port->pcie_max_width && width * MBPS_A_FAST_LANE < port->rate)))
            note_link(planner, slow, FINDING_RDMA_SLOW_LINK, node,
                      arena_format(arena, "%s has a PCIe link of x%u, and not x%u", port_name(planner, port), width,
                                   LARGER(widest, port->pcie_max_width)));
        if (port->mtu != 0 && port->mtu < best->mtu)
            note_link(planner, uneven, FINDING_RDMA_MTU, node,
                      arena_format(arena, "%s has MTU %u, and %s %s has MTU %u", port_name(planner, port), port->mtu,
                                   node_inventory(planner, roomiest)->name, port_name(planner, best), best->mtu));
    }
}

void check_rdma_links(struct planner *planner, const struct rail_set *set)
{
    struct finding *slow = NULL, *uneven = NULL;

    for (size_t i = 0; i < set->count; i++)
        check_rail(planner, set->rails[i], &slow, &uneven);
    if (slow) {
        slow->headline =
            arena_format(planner->arena, "an RDMA link on %s is slower than it should be", blamed(planner, slow));
        slow->cause = "a bad cable, or a card that is badly seated";
    }
    if (uneven) {
        uneven->headline = arena_format(planner->arena, "the RDMA MTU on %s is smaller than on the other nodes",
                                        blamed(planner, uneven));
        uneven->advice = "ask the administrator to give every port of the fabric one MTU";
    }
}
