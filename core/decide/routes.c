/* Two interfaces in one subnet: the kernel sends through the first route, whichever address was meant. */
#include "core/decide/decision.h"

/* Among a node's endpoints in the subnet, the one that has the route. Sets `shared` where there are several. */
static size_t routed_endpoint(const struct survey *survey, const struct address *subnet, bool *shared)
{
    size_t routed = NONE;

    for (size_t i = 0; i < survey->endpoint_count; i++) {
        if (!address_same_subnet(&survey->endpoints[i].address, subnet))
            continue;
        if (survey->endpoints[i].shadowed)
            *shared = true;
        else if (routed == NONE)
            routed = i;
    }
    return routed;
}

static const char *describe_routes(struct decision *decision, const struct survey *survey, const struct address *subnet,
                                   size_t routed)
{
    struct text others = text_new(decision->arena);

    for (size_t i = 0; i < survey->endpoint_count; i++)
        if (survey->endpoints[i].shadowed && address_same_subnet(&survey->endpoints[i].address, subnet))
            text_item(&others, ",", endpoint_interface(survey, i)->name);
    return arena_format(decision->arena, "%s  route %s dev %s%s%s", survey->name, address_subnet(subnet).text,
                        endpoint_interface(survey, routed)->name, others.length ? " comes before " : "", others.string);
}

static bool check_subnet(struct decision *decision, const struct address *subnet)
{
    bool shared = false;
    const size_t first = routed_endpoint(node_survey(decision, 0), subnet, &shared);
    struct finding *finding = NULL;

    for (size_t node = 1; first != NONE && node < decision->step->node_count; node++) {
        const struct survey *survey = node_survey(decision, node);
        bool shared_here = shared;
        const size_t routed = routed_endpoint(survey, subnet, &shared_here);

        if (!shared_here || routed == NONE ||
            decision->map->spots[node][routed].network == decision->map->spots[0][first].network)
            continue;
        if (!finding) {
            finding = add_finding(decision, FINDING_ROUTE_ORDER);
            finding_detail(decision->arena, finding, "%s",
                           describe_routes(decision, node_survey(decision, 0), subnet, first));
        }
        blame(decision, finding, node);
        finding_detail(decision->arena, finding, "%s", describe_routes(decision, survey, subnet, routed));
    }
    if (!finding)
        return false;
    finding->headline =
        arena_format(decision->arena, "two interfaces share %s, and its routes are in another order on %s",
                     address_subnet(subnet).text, blamed(decision, finding));
    finding->advice = "give each interface a subnet of its own, or a source-based route";
    return true;
}

void check_routes(struct decision *decision)
{
    const struct survey *first = node_survey(decision, 0);

    for (size_t i = 0; i < first->endpoint_count; i++)
        if (decision->map->spots[0][i].network != NONE && !first->endpoints[i].shadowed &&
            check_subnet(decision, &first->endpoints[i].address))
            return;
}
