#include "core/decide/steering.h"

#include "core/base/string.h"

static const uint8_t families[] = {AF_UNSPEC, AF_INET, AF_INET6};

static enum health endpoint_health(const struct steering *steering, size_t node, size_t endpoint)
{
    const struct spot *spot = &steering->decision->map->spots[node][endpoint];

    if (spot->standing == STANDING_LOOPBACK && steering->library->skips_loopback)
        return HEALTH_UNUSED;
    if (is_untested(spot))
        return HEALTH_UNSURE;
    return endpoint_passed(steering->decision, node, endpoint,
                           steering->library->binds_source ? PATH_BOUND : PATH_ROUTED)
               ? HEALTH_GOOD
               : HEALTH_BAD;
}

enum health interface_health(const struct steering *steering, size_t node, size_t interface, uint8_t family,
                             size_t *culprit)
{
    const struct survey *survey = node_survey(steering->decision, node);
    const bool all = steering->library->uses_all_addresses;
    enum health health = HEALTH_UNUSED;

    for (size_t i = 0; i < survey->endpoint_count; i++) {
        const struct endpoint *endpoint = &survey->endpoints[i];

        if (endpoint->interface != interface || (family != AF_UNSPEC && endpoint->address.family != family) ||
            (all && address_needs_scope(&endpoint->address)))
            continue;
        const enum health own = endpoint_health(steering, node, i);
        if (own == HEALTH_BAD && culprit)
            *culprit = i;
        health = health == HEALTH_UNUSED || health == own ? own : HEALTH_UNSURE;
        if (!all)
            break;
    }
    /* Open MPI does not support aliases, and can hang on them. */
    return all && health == HEALTH_GOOD && survey->interfaces[interface].has_alias ? HEALTH_UNSURE : health;
}

bool interface_is_fast(const struct steering *steering, size_t node, size_t interface)
{
    const struct plan *plan = &steering->decision->plan;

    for (const struct network *network = plan->networks; network < plan->networks + plan->network_count; network++)
        if (network->proven && network->wanted && network_interface(steering->decision, network, node) == interface &&
            (steering->class.count == 0 || !network_is_slower(network, steering->class.networks[0])))
            return true;
    return false;
}

static struct node_view view_node(struct decision *decision, const struct library *library, size_t node)
{
    const struct survey *survey = node_survey(decision, node);
    struct node_view view = {.setting = survey_setting(survey, library->variable)};

    if ((library->uses_tcp && !library->uses_tcp(survey)) || (library->rival && survey_setting(survey, library->rival)))
        return (struct node_view){.role = ROLE_IDLE};
    if (!view.setting && library->exclude_variable)
        view.setting = survey_setting(survey, library->exclude_variable);
    view.selection.interfaces = ARENA_NEW(decision->arena, bool, survey->interface_count);
    library->select(decision->arena, survey, view.setting, &view.selection);
    if (!view.setting)
        view.role = ROLE_UNSET;
    else
        view.role = view.selection.is_exclusion ? ROLE_EXCLUSION : ROLE_INCLUSION;
    return view;
}

/* What a network must be for the library, from the most to the least that can be asked. */
enum demand { DEMAND_IPV4, DEMAND_GOOD, DEMAND_NOT_BAD, DEMANDS };

static bool can_use(const struct steering *steering, const struct network *network, uint8_t family, enum demand demand,
                    bool obey_settings)
{
    const struct library *library = steering->library;

    if (!network->proven || !network->wanted || (family != AF_UNSPEC && network->family != family) ||
        (demand == DEMAND_IPV4 && library->prefers_ipv4 && network->family != AF_INET))
        return false;
    for (size_t node = 0; node < steering->decision->step->node_count; node++) {
        const struct node_view *view = &steering->nodes[node];
        const size_t interface = network_interface(steering->decision, network, node);
        const enum health health = interface_health(steering, node, interface, family, NULL);

        if (health != HEALTH_GOOD && !(demand == DEMAND_NOT_BAD && health == HEALTH_UNSURE))
            return false;
        if (obey_settings && view->setting && !view->selection.interfaces[interface])
            return false;
    }
    return true;
}

static struct class class_within(struct steering *steering, uint8_t family, enum demand demand, bool obey_settings)
{
    struct decision *decision = steering->decision;
    struct class candidates = {0};

    for (size_t i = 0; i < decision->plan.network_count; i++)
        if (can_use(steering, &decision->plan.networks[i], family, demand, obey_settings))
            *ARENA_PUSH(decision->arena, candidates.networks, candidates.count) = &decision->plan.networks[i];
    return best_class(decision, &candidates);
}

/* The library is held to one family only where that opens a faster network to it. */
static void choose_family(struct steering *steering, enum demand demand, bool obey_settings)
{
    const bool free = steering->library->family_variable && steering->given_family == AF_UNSPEC;

    steering->family = steering->given_family;
    steering->class = class_within(steering, steering->family, demand, obey_settings);
    for (size_t i = 1; free && i < COUNT_OF(families); i++) {
        if (steering->class.count > 0 && steering->class.networks[0]->chosen)
            return;
        const struct class class = class_within(steering, families[i], demand, obey_settings);
        if (class.count > 0 &&
            (steering->class.count == 0 || network_is_slower(steering->class.networks[0], class.networks[0]))) {
            steering->class = class;
            steering->family = families[i];
        }
    }
}

static bool has_alias(const struct decision *decision, const struct network *network)
{
    for (size_t node = 0; node < decision->step->node_count; node++)
        if (endpoint_interface(node_survey(decision, node), network->endpoints[node])->has_alias)
            return true;
    return false;
}

/* Open MPI copes with a dead second address on an interface, if that interface is its only one. */
static void consider_doubtful_networks(struct steering *steering)
{
    const struct class doubtful =
        class_within(steering, steering->family ? steering->family : AF_INET, DEMAND_NOT_BAD, true);

    if (doubtful.count > 0 && steering->class.count > 0 && !has_alias(steering->decision, doubtful.networks[0]) &&
        network_is_slower(steering->class.networks[0], doubtful.networks[0]))
        steering->class = doubtful;
    for (size_t i = 0; i < steering->class.count; i++)
        if (!can_use(steering, steering->class.networks[i], steering->family, DEMAND_GOOD, false))
            steering->class.count = 1;
}

static uint8_t given_family(const struct library *library, const struct survey *survey)
{
    const char *value = library->family_variable ? survey_value(survey, library->family_variable) : NULL;

    if (streq(value, library->only_ipv4))
        return AF_INET;
    return streq(value, library->only_ipv6) ? AF_INET6 : AF_UNSPEC;
}

/* Nodes without a setting follow those that have one, so that the two meet on the same network. */
struct steering view_library(struct decision *decision, const struct library *library)
{
    struct steering steering = {
        .decision = decision,
        .library = library,
        .nodes = ARENA_NEW(decision->arena, struct node_view, decision->step->node_count),
        .given_family = given_family(library, node_survey(decision, 0)),
    };

    for (size_t node = 0; node < decision->step->node_count; node++)
        steering.nodes[node] = view_node(decision, library, node);
    for (enum demand demand = 0; demand < DEMANDS && steering.class.count == 0; demand++)
        choose_family(&steering, demand, true);
    for (enum demand demand = 0; demand < DEMANDS && steering.class.count == 0; demand++)
        choose_family(&steering, demand, false);
    if (library->uses_all_addresses)
        consider_doubtful_networks(&steering);
    return steering;
}
