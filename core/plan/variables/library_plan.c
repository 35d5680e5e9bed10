#include "core/plan/variables/library_plan.h"

#include "core/util/string.h"

static const uint8_t families[] = {AF_UNSPEC, AF_INET, AF_INET6};

static enum health endpoint_health(const struct library_plan *library_plan, size_t node, size_t endpoint)
{
    const struct endpoint_target *target = &library_plan->planner->targets->endpoints[node][endpoint];

    if (target->status == ENDPOINT_LOOPBACK && library_plan->library->skips_loopback)
        return HEALTH_UNUSED;
    if (is_untested(target))
        return HEALTH_UNSURE;
    return endpoint_passed(library_plan->planner, node, endpoint,
                           library_plan->library->binds_source ? PATH_BOUND : PATH_ROUTED)
               ? HEALTH_GOOD
               : HEALTH_BAD;
}

enum health interface_health(const struct library_plan *library_plan, size_t node, size_t interface, uint8_t family,
                             size_t *failed)
{
    const struct inventory *inventory = node_inventory(library_plan->planner, node);
    const bool all = library_plan->library->uses_both_families;
    enum health health = HEALTH_UNUSED;
    bool has_ipv4 = false;

    for (size_t i = 0; i < inventory->endpoint_count; i++) {
        const struct endpoint *endpoint = &inventory->endpoints[i];

        if (endpoint->interface != interface || (family != AF_UNSPEC && endpoint->address.family != family) ||
            (all && address_needs_scope(&endpoint->address)) || (has_ipv4 && endpoint->address.family == AF_INET))
            continue;
        has_ipv4 |= endpoint->address.family == AF_INET;
        const enum health own = endpoint_health(library_plan, node, i);
        if (own == HEALTH_BAD && failed)
            *failed = i;
        health = health == HEALTH_UNUSED || health == own ? own : HEALTH_UNSURE;
        if (!all)
            break;
    }
    return has_ipv4 && health != HEALTH_BAD && fails_on_second_address(library_plan, node, interface)
               ? HEALTH_SECOND_ADDRESS
               : health;
}

bool interface_is_fast(const struct library_plan *library_plan, size_t node, size_t interface)
{
    const struct plan *plan = &library_plan->planner->plan;

    for (const struct network *network = plan->networks; network < plan->networks + plan->network_count; network++)
        if (network->passed && network->wanted &&
            network_interface(library_plan->planner, network, node) == interface &&
            (library_plan->chosen.count == 0 || !network_is_slower(network, library_plan->chosen.networks[0])))
            return true;
    return false;
}

static struct node_view view_node(struct planner *planner, const struct library *library, size_t node)
{
    const struct inventory *inventory = node_inventory(planner, node);
    struct node_view view = {.setting = inventory_setting(inventory, library->variable)};

    if ((library->uses_tcp && !library->uses_tcp(inventory)) ||
        (library->conflicting && inventory_setting(inventory, library->conflicting)))
        return (struct node_view){.role = ROLE_IDLE};
    if (!view.setting && library->exclude_variable)
        view.setting = inventory_setting(inventory, library->exclude_variable);
    view.selection.interfaces = ARENA_NEW(planner->arena, bool, inventory->interface_count);
    library->select(planner->arena, inventory, view.setting, &view.selection);
    if (!view.setting)
        view.role = ROLE_UNSET;
    else
        view.role = view.selection.is_exclusion ? ROLE_EXCLUSION : ROLE_INCLUSION;
    return view;
}

/* What a network must be for the library, from the most to the least that can be asked. */
enum requirement { REQUIRE_IPV4, REQUIRE_GOOD, REQUIRE_NOT_BAD, REQUIREMENTS };

static bool can_use(const struct library_plan *library_plan, const struct network *network, uint8_t family,
                    enum requirement requirement, bool obey_settings)
{
    const struct library *library = library_plan->library;

    if (!network->passed || !network->wanted || (family != AF_UNSPEC && network->family != family) ||
        (requirement == REQUIRE_IPV4 && library->prefers_ipv4 && network->family != AF_INET))
        return false;
    for (size_t node = 0; node < library_plan->planner->step->node_count; node++) {
        const struct node_view *view = &library_plan->nodes[node];
        const size_t interface = network_interface(library_plan->planner, network, node);
        const enum health health = interface_health(library_plan, node, interface, family, NULL);

        if (health != HEALTH_GOOD && !(requirement == REQUIRE_NOT_BAD && health == HEALTH_UNSURE))
            return false;
        if (obey_settings && view->setting && !view->selection.interfaces[interface])
            return false;
    }
    return true;
}

static struct network_set best_usable(struct library_plan *library_plan, uint8_t family, enum requirement requirement,
                                      bool obey_settings)
{
    struct planner *planner = library_plan->planner;
    struct network_set candidates = {0};

    for (size_t i = 0; i < planner->plan.network_count; i++)
        if (can_use(library_plan, &planner->plan.networks[i], family, requirement, obey_settings))
            *ARENA_PUSH(planner->arena, candidates.networks, candidates.count) = &planner->plan.networks[i];
    return best_networks(planner, &candidates);
}

/* The library is restricted to one family only where that lets it use a faster network. */
static void choose_family(struct library_plan *library_plan, enum requirement requirement, bool obey_settings)
{
    const bool free = library_plan->library->family_variable && library_plan->given_family == AF_UNSPEC;

    library_plan->family = library_plan->given_family;
    library_plan->chosen = best_usable(library_plan, library_plan->family, requirement, obey_settings);
    for (size_t i = 1; free && i < COUNT_OF(families); i++) {
        /* The restriction would also apply to an interface that the job names later. */
        if (library_plan->chosen.count > 0 &&
            (library_plan->chosen.networks[0]->chosen || library_plan->planner->step->options.site_enabled))
            return;
        const struct network_set chosen = best_usable(library_plan, families[i], requirement, obey_settings);
        if (chosen.count > 0 && (library_plan->chosen.count == 0 ||
                                 network_is_slower(library_plan->chosen.networks[0], chosen.networks[0]))) {
            library_plan->chosen = chosen;
            library_plan->family = families[i];
        }
    }
}

/* Open MPI copes with an interface on which only one address family works, if that interface is its only one. */
static void consider_doubtful_networks(struct library_plan *library_plan)
{
    const struct network_set doubtful =
        best_usable(library_plan, library_plan->family ? library_plan->family : AF_INET, REQUIRE_NOT_BAD, true);

    if (doubtful.count > 0 && library_plan->chosen.count > 0 &&
        network_is_slower(library_plan->chosen.networks[0], doubtful.networks[0]))
        library_plan->chosen = doubtful;
    for (size_t i = 0; i < library_plan->chosen.count; i++)
        if (!can_use(library_plan, library_plan->chosen.networks[i], library_plan->family, REQUIRE_GOOD, false))
            library_plan->chosen.count = 1;
}

static uint8_t given_family(const struct library *library, const struct inventory *inventory)
{
    const char *value = library->family_variable ? inventory_value(inventory, library->family_variable) : NULL;

    if (streq(value, library->only_ipv4))
        return AF_INET;
    return streq(value, library->only_ipv6) ? AF_INET6 : AF_UNSPEC;
}

static bool is_selected_everywhere(const struct library_plan *library_plan, const struct network *network)
{
    for (size_t node = 0; node < library_plan->planner->step->node_count; node++)
        if (library_plan->nodes[node].role != ROLE_IDLE &&
            !library_plan->nodes[node].selection.interfaces[network_interface(library_plan->planner, network, node)])
            return false;
    return true;
}

/* Libraries split their traffic by link speed, so a network that is only somewhat slower still adds to the best. */
static bool adds_bandwidth(const struct library_plan *library_plan, const struct network *network,
                           const struct network_set *kept)
{
    const struct network *best = kept->networks[0];

    return network->speed < best->speed && network->speed > best->speed / RATE_GAP && !network->lossy &&
           !network->lagged && network->preferred == best->preferred &&
           !shares_interface(library_plan->planner, kept, network) &&
           can_use(library_plan, network, best->family, REQUIRE_GOOD, true);
}

/* An interface that the library would not have used is added only if it is faster than all that it would. */
static void keep_own_choice(struct library_plan *library_plan)
{
    struct planner *planner = library_plan->planner;
    struct network_set kept = {0};

    for (size_t i = 0; i < library_plan->chosen.count; i++)
        if (is_selected_everywhere(library_plan, library_plan->chosen.networks[i]))
            *ARENA_PUSH(planner->arena, kept.networks, kept.count) = library_plan->chosen.networks[i];
    if (kept.count == 0)
        return;
    for (size_t i = 0; library_plan->library->most_names != 1 && i < planner->plan.network_count; i++) {
        struct network *network = &planner->plan.networks[i];

        if (adds_bandwidth(library_plan, network, &kept) && is_selected_everywhere(library_plan, network))
            *ARENA_PUSH(planner->arena, kept.networks, kept.count) = network;
    }
    library_plan->chosen = kept;
}

/* Nodes without a setting follow those that have one, so that the two meet on the same network. */
struct library_plan view_library(struct planner *planner, const struct library *library)
{
    struct library_plan library_plan = {
        .planner = planner,
        .library = library,
        .nodes = ARENA_NEW(planner->arena, struct node_view, planner->step->node_count),
        .partitioned = ARENA_NEW(planner->arena, enum presence, planner->targets->network_count),
        .second_addresses = ARENA_NEW(planner->arena, enum presence, planner->plan.network_count),
        .given_family = given_family(library, node_inventory(planner, 0)),
    };

    for (size_t node = 0; node < planner->step->node_count; node++)
        library_plan.nodes[node] = view_node(planner, library, node);
    for (enum requirement requirement = 0; requirement < REQUIREMENTS && library_plan.chosen.count == 0; requirement++)
        choose_family(&library_plan, requirement, true);
    for (enum requirement requirement = 0; requirement < REQUIREMENTS && library_plan.chosen.count == 0; requirement++)
        choose_family(&library_plan, requirement, false);
    if (library->uses_both_families)
        consider_doubtful_networks(&library_plan);
    keep_own_choice(&library_plan);
    return library_plan;
}
