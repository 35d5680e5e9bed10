/* The findings for a step that has a network: which other networks failed, and which were left out. */
#include "core/plan/network/blame.h"

#include "core/util/string.h"

/* How long to wait for an unfinished probe once another network has passed. The more a wrong result costs, the longer.
 */
enum { HARMLESS_TIMEOUT_MS = 60, EQUAL_TIMEOUT_MS = 300, FASTER_TIMEOUT_PERCENT = 35 };

/* Container bridges are node-local, so a failed probe on one is not a fault, unless another probe on it passed. */
static bool is_node_local(const struct planner *planner, const struct network *network)
{
    const enum result furthest = furthest_failure(planner, network);

    if (network->passed_somewhere || furthest == RESULT_STALLED)
        return false;
    if (planner->targets->endpoints[0][network->endpoints[0]].status == ENDPOINT_DUPLICATE)
        return !looks_like_fabric(network->name);
    return looks_host_local(network->name) &&
           (furthest != RESULT_SILENT || network->family == AF_INET6 || streq(network->subnet, "routed"));
}

/* On a routed RoCE fabric, often only the port's own address has a route. The RDMA probes judge such a port. */
static bool is_for_roce_only(const struct planner *planner, const struct network *network)
{
    const struct inventory *inventory = node_inventory(planner, 0);
    const char *name = inventory->interfaces[network_interface(planner, network, 0)].name;

    for (size_t i = 0; !network->passed_somewhere && streq(network->subnet, "routed") && i < inventory->rdma.port_count;
         i++)
        for (size_t j = 0; j < inventory->rdma.ports[i].gid_count; j++)
            if (streq(inventory->rdma.ports[i].gids[j].netdev, name))
                return true;
    return false;
}

static bool is_a_loss(const struct planner *planner, const struct network *network, const struct network_set *chosen)
{
    const struct network *best = chosen->networks[0];

    /* An interface without carrier reports no link speed, and so would count as fast. */
    if (lacks_carrier_everywhere(planner, network))
        return false;
    if (network->preferred != best->preferred)
        return network->wanted && network->preferred &&
               !set_has_interface(planner, chosen, 0, network_interface(planner, network, 0));
    /* The measured rate of a failing network means nothing, so only its link speed counts. */
    return network->wanted && !(network->speed != 0 && network->speed < best->speed) &&
           !is_node_local(planner, network) && !is_for_roce_only(planner, network) &&
           !set_has_interface(planner, chosen, 0, network_interface(planner, network, 0));
}

static void explain_failed(struct planner *planner, struct network *network, const struct network_set *chosen)
{
    const bool loss = is_a_loss(planner, network, chosen);
    const bool black_hole = furthest_failure(planner, network) == RESULT_STALLED;
    const enum finding_kind lost = black_hole ? FINDING_MTU_BLACK_HOLE : FINDING_NETWORK_FALLBACK;
    const struct fact summary = {.kind = !loss        ? FACT_UNUSED_NETWORK_FAILED
                                         : black_hole ? FACT_MTU_BLACK_HOLE
                                                      : FACT_NETWORK_FAILED,
                                 .device = network->name,
                                 .alternative = interface_names(planner, chosen, 0)};

    struct finding *finding = add_finding(planner, loss ? lost : FINDING_DEAD_INTERFACE, summary);

    explain_failures(planner, finding, &(const struct network_set){&network, 1});
    if (loss && network->is_direct_links) {
        finding->summary.kind = FACT_DIRECT_LINKS;
        finding->cause = FACT_NONE;
    }
    if (!loss)
        return;
    extend_wait(planner, EQUAL_TIMEOUT_MS);
    if (network_is_slower(chosen->networks[0], network))
        extend_wait(planner, planner->step->timeout_ms / 100 * FASTER_TIMEOUT_PERCENT);
}

/* A launch just leaves it out. To a check, a network that falls far short of its link speed is worth a warning. */
static void explain_slower(struct planner *planner, const struct network *network, const struct network *best)
{
    const bool timed = !network->speed || network->speed >= best->speed;
    const bool falls_short = timed && network->rate < network->speed / RATE_GAP;
    struct finding *finding = add_finding(planner, FINDING_SLOW_NETWORK,
                                          (struct fact){.kind = timed ? FACT_MEASURED_SLOWER : FACT_LOWER_LINK_SPEED,
                                                        .device = network->name,
                                                        .alternative = best->name,
                                                        .measured = timed ? network->rate : network->speed,
                                                        .expected = timed ? best->rate : best->speed});

    if (!falls_short)
        return;
    add_detail(planner, finding,
               FACT(BELOW_LINK_SPEED, .device = network->name, .subnet = network->subnet, .measured = network->rate,
                    .expected = network->speed));
    if (planner->step->is_check && !planner->step->options.severities[FINDING_SLOW_NETWORK].is_set)
        finding->severity = SEVERITY_WARNING;
}

static void explain_passed(struct planner *planner, struct network *network, const struct network_set *chosen)
{
    const struct network *best = chosen->networks[0];

    if (network->chosen) {
        network->remark = planner->step->options.nets.count ? "passed, and named by net="
                          : network->preferred              ? "passed, and the site prefers it"
                                                            : "passed, and none is faster";
    } else if (!network->wanted) {
        network->remark = "not named by net=";
    } else if (set_has_interface(planner, chosen, 0, network_interface(planner, network, 0))) {
        network->remark = "another address of a chosen interface";
    } else if (best->preferred && !network->preferred) {
        network->remark = "the site prefers another";
    } else if (network->lossy) {
        network->remark = "loses packets";
    } else {
        network->remark = "slower";
        explain_slower(planner, network, best);
    }
    if (network->lossy && (network->chosen || is_a_loss(planner, network, chosen)))
        explain_packet_loss(planner, network, network->chosen ? NULL : interface_names(planner, chosen, 0));
}

/* Whether the node has a subnet of its own with some other nodes, as in a ring of direct cables. */
static bool has_direct_link(const struct planner *planner, size_t node)
{
    const struct inventory *inventory = node_inventory(planner, node);

    for (size_t i = 0; i < inventory->endpoint_count; i++)
        if (planner->targets->endpoints[node][i].network == NONE && endpoint_was_reached(planner, node, i) &&
            !endpoint_passed(planner, node, i, PATH_ROUTED))
            return true;
    return false;
}

/*
 * A subnet that some nodes lack is a loss if at least half of them have it, and it is faster than the chosen one or
 * the others have its interface too. Otherwise it is one node's extra, such as a link to storage.
 */
static bool explain_partial(struct planner *planner, const struct inventory *holder, size_t endpoint,
                            const struct network_set *chosen)
{
    const struct address *subnet = &holder->endpoints[endpoint].address;
    const struct interface *interface = endpoint_interface(holder, endpoint);
    const struct network *best = chosen->networks[0];
    const size_t count = planner->step->node_count;
    struct finding found = {FINDING_NETWORK_FALLBACK,
                            options_severity(&planner->step->options, FINDING_NETWORK_FALLBACK)};
    bool has_interface = true;

    for (size_t node = 0; node < count; node++) {
        const struct inventory *inventory = node_inventory(planner, node);
        const size_t twin = inventory_find_interface(inventory, interface->name);

        if (inventory_is_on_subnet(inventory, subnet))
            continue;
        if (has_direct_link(planner, node))
            return false;
        blame(planner, &found, node);
        has_interface &= twin != NONE && !set_has_interface(planner, chosen, node, twin);
        const enum fact_kind kind = twin == NONE                     ? FACT_NO_INTERFACE
                                    : inventory->interfaces[twin].up ? FACT_NO_ADDRESS
                                                                     : FACT_INTERFACE_DOWN;

        add_detail(
            planner, &found,
            (struct fact){kind, inventory->name, .device = interface->name, .subnet = subnet_text(planner, subnet)});
    }
    const bool faster = best->speed != 0 && interface->speed > best->speed;
    if (found.nodes.count == 0 || found.nodes.count > count / 2 || !(faster || has_interface))
        return false;

    found.summary =
        FACT(NETWORK_MISSING, .device = interface->name, .alternative = interface_names(planner, chosen, 0));
    *add_finding(planner, found.kind, found.summary) = found;
    return true;
}

static void explain_partial_networks(struct planner *planner, const struct network_set *chosen)
{
    enum { NODES_TO_LOOK_AT = 8 };
    const size_t count = planner->step->node_count;

    for (size_t node = 0; node < count; node += 1 + count / NODES_TO_LOOK_AT) {
        const struct inventory *inventory = node_inventory(planner, node);

        for (size_t i = 0; i < inventory->endpoint_count; i++) {
            const struct endpoint_target *target = &planner->targets->endpoints[node][i];
            const struct interface *interface = endpoint_interface(inventory, i);

            if (target->status == ENDPOINT_PROBED && target->network == NONE && !looks_host_local(interface->name) &&
                interface->speed >= chosen->networks[0]->speed &&
                !set_has_interface(planner, chosen, node, inventory->endpoints[i].interface) &&
                explain_partial(planner, inventory, i, chosen))
                return;
        }
    }
}

void explain_choice(struct planner *planner, const struct network_set *chosen)
{
    const struct plan *plan = &planner->plan;

    extend_wait(planner, HARMLESS_TIMEOUT_MS);
    for (size_t i = 0; i < chosen->count; i++)
        chosen->networks[i]->chosen = true;
    for (struct network *network = plan->networks; network < plan->networks + plan->network_count; network++) {
        if (network->passed)
            explain_passed(planner, network, chosen);
        else
            explain_failed(planner, network, chosen);
    }
    if (planner->step->options.nets.count == 0)
        explain_partial_networks(planner, chosen);
}
