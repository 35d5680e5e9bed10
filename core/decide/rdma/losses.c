/* The findings about the fabric itself: rails that do not work, and links that work below their peers. */
#include "core/decide/rdma/fabric.h"

#include "core/base/string.h"
#include "core/decide/site_lists.h"

static const char *describe_outcome(struct decision *decision, size_t from, const struct rdma_outcome *outcome)
{
    static const char *const results[] = {
        [RDMA_SILENT] = "no RDMA message came through",
        [RDMA_UNREACHABLE] = "the address cannot be resolved",
        [RDMA_NO_GID] = "a port has no such GID",
        [RDMA_CORRUPT] = "an RDMA message arrived damaged",
    };
    const struct survey *a = node_survey(decision, from), *b = node_survey(decision, outcome->node);

    return arena_format(decision->arena, "%s %s -> %s %s  %s", a->name,
                        port_name(decision, &a->rdma.ports[outcome->from.port]), b->name,
                        port_name(decision, &b->rdma.ports[outcome->to.port]), results[outcome->result]);
}

static bool is_failure(const struct decision *decision, size_t from, const struct rdma_outcome *outcome)
{
    return outcome->result > RDMA_UNTESTED && outcome->result <= RDMA_CORRUPT &&
           outcome->node < decision->step->node_count &&
           outcome->from.port < node_survey(decision, from)->rdma.port_count &&
           outcome->to.port < node_survey(decision, outcome->node)->rdma.port_count;
}

void explain_port(struct decision *decision, struct finding *finding, size_t node, size_t port)
{
    const struct rdma_port *own = &node_survey(decision, node)->rdma.ports[port];

    for (size_t from = 0; from <= node; from++) {
        const struct evidence *evidence = &decision->step->nodes[from].evidence;

        for (const struct rdma_outcome *seen = evidence->surprises;
             seen < evidence->surprises + evidence->surprise_count; seen++) {
            if (is_failure(decision, from, seen) &&
                (from == node ? seen->from.port == port : seen->node == node && seen->to.port == port)) {
                finding_detail(decision->arena, finding, "%s", describe_outcome(decision, from, seen));
                finding->provisional = true;
                return;
            }
        }
    }
    finding_detail(decision->arena, finding, "%s %s  %s", node_survey(decision, node)->name, port_name(decision, own),
                   port_is_down(own) ? arena_format(decision->arena, "the port is %.20s", own->state)
                                     : "it is on no rail that all nodes share");
}

static size_t port_on_rail(const struct decision *decision, size_t node, uint32_t label)
{
    for (size_t i = 0; i < node_survey(decision, node)->rdma.port_count; i++)
        if (decision->map->rails.spots[node][i].rail == label)
            return i;
    return NONE;
}

static void explain_absence(struct decision *decision, struct finding *finding, size_t node,
                            const struct rdma_port *model)
{
    const struct rdma_survey *rdma = &node_survey(decision, node)->rdma;
    size_t down = NONE;

    for (size_t i = 0; i < rdma->port_count; i++)
        if (port_is_down(&rdma->ports[i]) && (down == NONE || streq(rdma->ports[i].device, model->device)))
            down = i;
    blame(decision, finding, node);
    if (down != NONE)
        explain_port(decision, finding, node, down);
    else
        finding_detail(decision->arena, finding, "%s  it has no port like %s", node_survey(decision, node)->name,
                       port_name(decision, model));
}

/* Blames the nodes that lack the rail; else those in the most failed trials. */
static void explain_rail(struct decision *decision, struct finding *finding, uint32_t label,
                         const struct rdma_port *model)
{
    const size_t count = decision->step->node_count, before = finding->nodes.count;
    size_t *failures = ARENA_NEW(decision->arena, size_t, count), most = 0, shown = 0;

    for (size_t node = 0; node < count; node++) {
        const struct evidence *evidence = &decision->step->nodes[node].evidence;
        const size_t port = port_on_rail(decision, node, label);

        if (port == NONE)
            explain_absence(decision, finding, node, model);
        for (const struct rdma_outcome *seen = evidence->surprises;
             seen < evidence->surprises + evidence->surprise_count; seen++) {
            if (is_failure(decision, node, seen) && seen->from.port == port) {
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
        blame(decision, finding, node);
        if (shown++ == 0)
            explain_port(decision, finding, node, port_on_rail(decision, node, label));
    }
}

/* A port that only a few nodes have is their extra, such as a link to storage. */
static bool is_a_loss(const struct decision *decision, const struct rail_class *class, uint32_t label,
                      const struct rdma_port *model)
{
    size_t holders = 0;

    for (size_t node = 0; class->count == 0 && node < decision->step->node_count; node++)
        holders += node_survey(decision, node)->rdma.port_count > 0;
    if (class->count == 0)
        return 2 * holders >= decision->step->node_count;
    for (size_t node = 0; node < decision->step->node_count; node++) {
        const size_t port = port_on_rail(decision, node, label);

        holders += port != NONE && !rail_of_port(decision, node, port);
    }
    const struct rail *best = class->rails[0];
    if (best->preferred != lists_port(&decision->step->options.preferred, model))
        return !best->preferred;
    return 2 * holders >= decision->step->node_count &&
           (model->rate > best->rate || (model->rate == best->rate && model->link_layer == best->link_layer));
}

void explain_lost_rails(struct decision *decision, const struct rail_class *class)
{
    const size_t reference = decision->map->rails.reference;
    const struct rdma_survey *rdma = &node_survey(decision, reference)->rdma;
    struct text lost = text_new(decision->arena);
    struct finding *finding = NULL;

    for (size_t i = 0; i < rdma->port_count; i++) {
        const struct rdma_port *port = &rdma->ports[i];

        if (!port_is_active(port) || decision->map->rails.spots[reference][i].forbidden ||
            rail_of_port(decision, reference, i) || !is_a_loss(decision, class, (uint32_t)i + 1, port))
            continue;
        finding = finding ? finding : add_finding(decision, class->count ? FINDING_RAIL_LOST : FINDING_RDMA_FALLBACK);
        text_item(&lost, ",", port_name(decision, port));
        explain_rail(decision, finding, (uint32_t)i + 1, port);
    }
    if (!finding)
        return;
    finding->headline =
        arena_format(decision->arena, "RDMA on %.100s does not work on %s, which leaves %.100s", lost.string,
                     blamed(decision, finding), class->count ? rail_names(decision, class, reference) : "TCP");
    advise_exclusion(decision, finding);
    be_patient(decision, finding->provisional ? decision->step->timeout_ms / 4 : 0);
}

static void note_link(struct decision *decision, struct finding **finding, enum finding_kind kind, size_t node,
                      const char *detail)
{
    finding_detail(decision->arena, note_node(decision, finding, kind, node), "%s %s",
                   node_survey(decision, node)->name, detail);
}

/* A narrow slot is how a machine was built where every node has it, and it is wide enough for the port's rate. */
static void check_rail(struct decision *decision, const struct rail *rail, struct finding **slow,
                       struct finding **uneven)
{
    enum { MBPS_A_FAST_LANE = 32000 };
    struct arena *arena = decision->arena;
    size_t roomiest = 0;
    uint32_t widest = 0;

    for (size_t node = 0; node < decision->step->node_count; node++) {
        widest = LARGER(widest, rail_port(decision, rail, node)->pcie_width);
        if (rail_port(decision, rail, node)->mtu > rail_port(decision, rail, roomiest)->mtu)
            roomiest = node;
    }
    for (size_t node = 0; node < decision->step->node_count; node++) {
        const struct rdma_port *port = rail_port(decision, rail, node), *best = rail_port(decision, rail, roomiest);
        const uint32_t width = port->pcie_width;

        if (port->rate != 0 && port->rate < rail->rate)
            note_link(decision, slow, FINDING_RDMA_SLOW_LINK, node,
                      arena_format(arena, "%s runs at %g Gb/s, and its peers at %g", port_name(decision, port),
                                   port->rate / 1e3, rail->rate / 1e3));
        if (width != 0 && (width < widest || (width < port->pcie_max_width && width * MBPS_A_FAST_LANE < port->rate)))
            note_link(decision, slow, FINDING_RDMA_SLOW_LINK, node,
                      arena_format(arena, "%s has a PCIe link of x%u, and not x%u", port_name(decision, port), width,
                                   LARGER(widest, port->pcie_max_width)));
        if (port->mtu != 0 && port->mtu < best->mtu)
            note_link(decision, uneven, FINDING_RDMA_MTU, node,
                      arena_format(arena, "%s has MTU %u, and %s %s has MTU %u", port_name(decision, port), port->mtu,
                                   node_survey(decision, roomiest)->name, port_name(decision, best), best->mtu));
    }
}

void check_links(struct decision *decision, const struct rail_class *class)
{
    struct finding *slow = NULL, *uneven = NULL;

    for (size_t i = 0; i < class->count; i++)
        check_rail(decision, class->rails[i], &slow, &uneven);
    if (slow) {
        slow->headline =
            arena_format(decision->arena, "an RDMA link on %s is slower than it should be", blamed(decision, slow));
        slow->cause = "a bad cable, or a card that is badly seated";
    }
    if (uneven) {
        uneven->headline = arena_format(decision->arena, "the RDMA MTU on %s is smaller than on the other nodes",
                                        blamed(decision, uneven));
        uneven->advice = "ask the administrator to give every port of the fabric one MTU";
    }
}
