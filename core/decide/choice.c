/* The findings for a step that has a network: what it lost, and what it was kept away from. */
#include "core/decide/culprits.h"

#include "core/base/string.h"

/* How long an open probe is given once another network is proven, by what is lost if the probe is only late. */
enum { HARMLESS_PATIENCE_MS = 60, EQUAL_PATIENCE_MS = 300, FASTER_PATIENCE_PERCENT = 35 };

/* A bridge for containers is expected to lead nowhere, until a probe shows that someone is at the other end. */
static bool leads_nowhere_by_design(const struct decision *decision, const struct network *network)
{
    const enum result furthest = furthest_miss(decision, network);

    if (network->passed_somewhere || furthest == RESULT_STALLED)
        return false;
    if (decision->map->spots[0][network->endpoints[0]].standing == STANDING_DUPLICATE)
        return !looks_like_fabric(network->name);
    return looks_host_local(network->name) &&
           (furthest != RESULT_SILENT || network->family == AF_INET6 || streq(network->subnet, "routed"));
}

static bool lacks_carrier_everywhere(const struct decision *decision, const struct network *network)
{
    for (size_t node = 0; node < decision->step->node_count; node++)
        if (decision->map->spots[node][network->endpoints[node]].standing != STANDING_NO_CARRIER)
            return false;
    return true;
}

static bool is_a_loss(const struct decision *decision, const struct network *network, const struct class *chosen)
{
    const struct network *best = chosen->networks[0];

    /* An interface without carrier declares no speed, and so would count as fast. */
    if (lacks_carrier_everywhere(decision, network))
        return false;
    if (network->preferred != best->preferred)
        return network->wanted && network->preferred &&
               !class_has_interface(decision, chosen, 0, network_interface(decision, network, 0));
    /* A failing network's timing says nothing. */
    return network->wanted && !(network->speed != 0 && network->speed < best->speed) &&
           !leads_nowhere_by_design(decision, network) &&
           !class_has_interface(decision, chosen, 0, network_interface(decision, network, 0));
}

static void explain_failed(struct decision *decision, struct network *network, const struct class *chosen)
{
    const bool loss = is_a_loss(decision, network, chosen);
    const bool black_hole = furthest_miss(decision, network) == RESULT_STALLED;
    const enum finding_kind lost = black_hole ? FINDING_MTU_BLACK_HOLE : FINDING_NETWORK_FALLBACK;
    struct finding *finding = add_finding(decision, loss ? lost : FINDING_DEAD_INTERFACE);

    explain_failures(decision, finding, &(const struct class){&network, 1});
    finding->headline =
        arena_format(decision->arena, "%s %s on %s", network->name,
                     black_hole ? "loses packets of its full MTU" : "does not work", blamed(decision, finding));
    if (!loss)
        return;
    finding->headline =
        arena_format(decision->arena, "%s, which leaves %s", finding->headline, class_names(decision, chosen, 0));
    advise_exclusion(decision, finding);
    be_patient(decision, EQUAL_PATIENCE_MS);
    if (network_is_slower(chosen->networks[0], network))
        be_patient(decision, decision->step->timeout_ms / 100 * FASTER_PATIENCE_PERCENT);
}

static void explain_proven(struct decision *decision, struct network *network, const struct class *chosen)
{
    const struct network *best = chosen->networks[0];

    if (network->chosen) {
        network->remark = decision->step->options.nets.count ? "proven, and named by net="
                          : network->preferred               ? "proven, and the site prefers it"
                                                             : "proven, and none is faster";
    } else if (!network->wanted) {
        network->remark = "not named by net=";
    } else if (class_has_interface(decision, chosen, 0, network_interface(decision, network, 0))) {
        network->remark = "another address of a chosen interface";
    } else if (best->preferred && !network->preferred) {
        network->remark = "the site prefers another";
    } else {
        const bool timed = !network->speed || !best->speed || network->speed == best->speed;

        network->remark = "slower";
        add_finding(decision, FINDING_SLOW_NETWORK)->headline =
            arena_format(decision->arena, "%s is left out: it %s %u Mb/s, and %s %u Mb/s", network->name,
                         timed ? "carried" : "declares", timed ? network->rate : network->speed, best->name,
                         timed ? best->rate : best->speed);
    }
}

static bool is_on_subnet(const struct survey *survey, const struct address *subnet)
{
    for (size_t i = 0; i < survey->endpoint_count; i++)
        if (address_within(&survey->endpoints[i].address, subnet))
            return true;
    return false;
}

/*
 * A subnet that some nodes lack is a loss if at least half of them have it, and it is faster than the chosen one or
 * the others have its interface too. Otherwise it is one node's extra, such as a link to storage.
 */
static bool explain_partial(struct decision *decision, const struct survey *holder, size_t endpoint,
                            const struct class *chosen)
{
    const struct address *subnet = &holder->endpoints[endpoint].address;
    const struct interface *interface = endpoint_interface(holder, endpoint);
    const struct network *best = chosen->networks[0];
    const size_t count = decision->step->node_count;
    struct finding found = {.kind = FINDING_NETWORK_FALLBACK};
    bool has_interface = true;

    for (size_t node = 0; node < count; node++) {
        const struct survey *survey = node_survey(decision, node);
        const size_t twin = survey_find_interface(survey, interface->name);

        if (is_on_subnet(survey, subnet))
            continue;
        blame(decision, &found, node);
        has_interface &= twin != NONE && !class_has_interface(decision, chosen, node, twin);
        finding_detail(decision->arena, &found, "%s  %s  %s  %s", interface->name, address_subnet(subnet).text,
                       survey->name,
                       twin == NONE                  ? "no such interface"
                       : survey->interfaces[twin].up ? "the interface has no address in this subnet"
                                                     : "the interface is down");
    }
    const bool faster = best->speed != 0 && interface->speed > best->speed;
    if (found.nodes.count == 0 || found.nodes.count > count / 2 || !(faster || has_interface))
        return false;

    struct finding *finding = add_finding(decision, FINDING_NETWORK_FALLBACK);
    found.severity = finding->severity;
    *finding = found;
    finding->headline = arena_format(decision->arena, "%s is missing on %s, which leaves %s", interface->name,
                                     blamed(decision, finding), class_names(decision, chosen, 0));
    advise_exclusion(decision, finding);
    return true;
}

static void explain_partial_networks(struct decision *decision, const struct class *chosen)
{
    enum { NODES_TO_LOOK_AT = 8 };
    const size_t count = decision->step->node_count;

    for (size_t node = 0; node < count; node += 1 + count / NODES_TO_LOOK_AT) {
        const struct survey *survey = node_survey(decision, node);

        for (size_t i = 0; i < survey->endpoint_count; i++) {
            const struct spot *spot = &decision->map->spots[node][i];
            const struct interface *interface = endpoint_interface(survey, i);

            if (spot->standing == STANDING_PROBED && spot->network == NONE && !looks_host_local(interface->name) &&
                interface->speed >= chosen->networks[0]->speed &&
                !class_has_interface(decision, chosen, node, survey->endpoints[i].interface) &&
                explain_partial(decision, survey, i, chosen))
                return;
        }
    }
}

void explain_choice(struct decision *decision, const struct class *chosen)
{
    const struct plan *plan = &decision->plan;

    be_patient(decision, HARMLESS_PATIENCE_MS);
    for (size_t i = 0; i < chosen->count; i++)
        chosen->networks[i]->chosen = true;
    for (struct network *network = plan->networks; network < plan->networks + plan->network_count; network++) {
        if (network->proven)
            explain_proven(decision, network, chosen);
        else
            explain_failed(decision, network, chosen);
    }
    if (decision->step->options.nets.count == 0)
        explain_partial_networks(decision, chosen);
}
