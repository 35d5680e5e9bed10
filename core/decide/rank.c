/* Which networks are proven, and which of those are the best. */
#include "core/decide/decision.h"

#include "core/base/string.h"
#include "core/decide/site_lists.h"

size_t network_interface(const struct decision *decision, const struct network *network, size_t node)
{
    return node_survey(decision, node)->endpoints[network->endpoints[node]].interface;
}

static uint32_t slower_of(uint32_t known, uint32_t other)
{
    return known == 0 || (other != 0 && other < known) ? other : known;
}

static void add_link(const struct decision *decision, struct network *network, size_t node)
{
    const struct step *step = decision->step;
    const struct survey *survey = node_survey(decision, node);
    const size_t endpoint = network->endpoints[node];
    /* Each node times the link to the next one. */
    const struct evidence *timed = &step->nodes[(node + step->node_count - 1) % step->node_count].evidence;

    network->proven &= endpoint_passed(decision, node, endpoint, PATH_ROUTED);
    network->passed_somewhere |= endpoint_was_reached(decision, node, endpoint);
    network->proven_bound &= endpoint_passed(decision, node, endpoint, PATH_BOUND);
    network->speed = slower_of(network->speed, endpoint_interface(survey, endpoint)->speed);
    network->wanted |= lists_endpoint(&step->options.nets, survey, endpoint);
    network->preferred |= lists_endpoint(&step->options.preferred, survey, endpoint);
    for (size_t i = 0; i < timed->rate_count; i++) {
        if (timed->rates[i].interface == survey->endpoints[endpoint].interface) {
            network->rate = slower_of(network->rate, timed->rates[i].mbps);
            network->lagged |= timed->rates[i].slow;
        }
    }
    if (!address_within(&survey->endpoints[endpoint].address,
                        &node_survey(decision, 0)->endpoints[network->endpoints[0]].address))
        network->subnet = "routed";
}

static const struct network *add_network(struct decision *decision, const size_t *endpoints)
{
    const struct survey *first = node_survey(decision, 0);
    const struct address *address = &first->endpoints[endpoints[0]].address;
    struct network *network = ARENA_PUSH(decision->arena, decision->plan.networks, decision->plan.network_count);

    *network = (struct network){
        .endpoints = endpoints,
        .name = endpoint_interface(first, endpoints[0])->name,
        .subnet = arena_copy(decision->arena, address_subnet(address).text),
        .family = address->family,
        .proven = true,
        .proven_bound = true,
        .wanted = decision->step->options.nets.count == 0,
        .remark = "failed",
    };
    for (size_t node = 0; node < decision->step->node_count; node++)
        add_link(decision, network, node);
    return network;
}

/* Each node's fastest address that all its peers reached, or NULL if some node has none. */
static const size_t *find_patchwork(struct decision *decision, uint8_t family, bool only_strays)
{
    size_t *endpoints = ARENA_NEW(decision->arena, size_t, decision->step->node_count);

    for (size_t node = 0; node < decision->step->node_count; node++) {
        const struct survey *survey = node_survey(decision, node);
        size_t best = NONE;

        for (size_t i = 0; i < survey->endpoint_count; i++)
            if (survey->endpoints[i].address.family == family && endpoint_passed(decision, node, i, PATH_ROUTED) &&
                (!only_strays || decision->map->spots[node][i].network == NONE) &&
                (best == NONE || endpoint_interface(survey, i)->speed > endpoint_interface(survey, best)->speed))
                best = i;
        if (best == NONE)
            return NULL;
        endpoints[node] = best;
    }
    return endpoints;
}

/* Addresses with neither a subnet nor a name in common still make a network, if the probes say so. */
void judge_networks(struct decision *decision)
{
    static const uint8_t families[] = {AF_INET, AF_INET6};
    bool any_proven = false;

    for (size_t i = 0; i < decision->map->network_count; i++)
        any_proven |= add_network(decision, decision->map->networks[i])->proven;
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        const size_t *patchwork = find_patchwork(decision, families[i], any_proven);

        if (patchwork)
            add_network(decision, patchwork);
    }
}

/* The site's word outranks any speed. */
bool network_is_slower(const struct network *network, const struct network *than)
{
    if (network->preferred != than->preferred)
        return than->preferred;
    if (network->speed != 0 && than->speed != 0 && network->speed != than->speed)
        return network->speed < than->speed;
    return network->lagged && network->rate <= than->rate / RATE_GAP;
}

bool class_has_interface(const struct decision *decision, const struct class *class, size_t node, size_t interface)
{
    for (size_t i = 0; i < class->count; i++)
        if (network_interface(decision, class->networks[i], node) == interface)
            return true;
    return false;
}

static bool is_outrun(const struct network *network, const struct class *candidates)
{
    for (size_t i = 0; i < candidates->count; i++)
        if (network_is_slower(network, candidates->networks[i]))
            return true;
    return false;
}

static bool shares_interface(const struct decision *decision, const struct class *class, const struct network *network)
{
    for (size_t node = 0; node < decision->step->node_count; node++)
        if (class_has_interface(decision, class, node, network_interface(decision, network, node)))
            return true;
    return false;
}

/* A library that takes one interface gets the first. Among equals, only the name says which one is meant for data. */
static void put_fabric_first(struct class *class)
{
    for (size_t i = 0; i < class->count; i++) {
        struct network *network = class->networks[i];

        if (looks_like_fabric(network->name)) {
            class->networks[i] = class->networks[0];
            class->networks[0] = network;
            return;
        }
    }
}

/* The whole top class is kept, so that libraries that stripe lose nothing. An interface counts once, IPv4 first. */
struct class best_class(struct decision *decision, const struct class *candidates)
{
    static const uint8_t families[] = {AF_INET, AF_INET6};
    struct class best = {0};

    for (size_t f = 0; f < COUNT_OF(families); f++) {
        for (size_t i = 0; i < candidates->count; i++) {
            struct network *network = candidates->networks[i];

            if (network->family == families[f] && !is_outrun(network, candidates) &&
                !shares_interface(decision, &best, network))
                *ARENA_PUSH(decision->arena, best.networks, best.count) = network;
        }
    }
    /* Declared and timed speeds can contradict each other in a circle. */
    if (best.count == 0 && candidates->count > 0)
        *ARENA_PUSH(decision->arena, best.networks, best.count) = candidates->networks[0];
    put_fabric_first(&best);
    return best;
}

const char *class_names(struct decision *decision, const struct class *class, size_t node)
{
    struct text names = text_new(decision->arena);

    for (size_t i = 0; i < class->count; i++)
        text_item(&names, ",",
                  endpoint_interface(node_survey(decision, node), class->networks[i]->endpoints[node])->name);
    return names.string;
}
