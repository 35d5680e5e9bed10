/* Tells each library which interfaces to use, within what the job has set itself. */
#include "core/plan/variables/library_plan.h"

#include "core/plan/rdma/fabric.h"
#include "core/util/string.h"

static bool should_avoid(const struct library_plan *library_plan, size_t node, size_t interface)
{
    const enum health health = interface_health(library_plan, node, interface, library_plan->family, NULL);

    if (health == HEALTH_UNUSED || set_has_interface(library_plan->planner, &library_plan->chosen, node, interface))
        return false;
    return health != HEALTH_GOOD || !interface_is_fast(library_plan, node, interface) ||
           leads_to_second_address(library_plan, node, interface);
}

/* Ports that were not tested stay in use. */
static bool avoids_port(const struct library_plan *library_plan, size_t node, size_t port)
{
    const struct planner *planner = library_plan->planner;
    const struct rail *rail = rail_of_port(planner, node, port);

    if (planner->plan.rdma == CHECK_PASSED || planner->plan.rdma == CHECK_FAILED)
        return !rail || !rail->chosen;
    return port_is_down(&node_inventory(planner, node)->rdma.ports[port]);
}

/* The interfaces and ports that the library would use on a node, and should not. */
static const char *names_to_avoid(const struct library_plan *library_plan, size_t node)
{
    const struct inventory *inventory = node_inventory(library_plan->planner, node);
    struct text names = text_new(library_plan->planner->arena);

    for (size_t i = 0; i < inventory->interface_count; i++)
        if (library_plan->nodes[node].selection.interfaces[i] && should_avoid(library_plan, node, i))
            text_item(&names, ",", inventory->interfaces[i].name);
    for (size_t i = 0; library_plan->library->lists_rdma_ports && i < inventory->rdma.port_count; i++)
        if (port_is_active(&inventory->rdma.ports[i]) && avoids_port(library_plan, node, i))
            text_item(&names, ",", port_name(library_plan->planner, &inventory->rdma.ports[i]));
    return names.string;
}

static bool keeps_chosen(const struct library_plan *library_plan, size_t node, const struct selection *selection,
                         bool all)
{
    size_t kept = 0;

    for (size_t i = 0; i < library_plan->chosen.count; i++)
        kept += selection->interfaces[network_interface(library_plan->planner, library_plan->chosen.networks[i], node)];
    return all ? kept == library_plan->chosen.count : kept > 0;
}

bool own_choice_is_worse(const struct library_plan *library_plan)
{
    for (size_t node = 0; node < library_plan->planner->step->node_count; node++) {
        const struct node_view *view = &library_plan->nodes[node];

        if (view->role == ROLE_UNSET &&
            (*names_to_avoid(library_plan, node) || !keeps_chosen(library_plan, node, &view->selection, false)))
            return true;
    }
    return false;
}

static const char *why_own_choice_is_worse(const struct library_plan *library_plan)
{
    struct planner *planner = library_plan->planner;

    for (size_t node = 0; node < planner->step->node_count; node++) {
        const char *names = library_plan->nodes[node].role == ROLE_UNSET ? names_to_avoid(library_plan, node) : "";

        if (*names)
            return arena_format(planner->arena, "the library's own choice, %s, would fail or be slower", names);
    }
    return "the library's own choice would fail or be slower";
}

static bool excludes_port(const struct library_plan *library_plan, size_t node, const struct rdma_port *port)
{
    const struct setting *setting = library_plan->nodes[node].setting;

    return setting && *setting->value == '^' && !ucx_list_allows_port(library_plan->planner, setting->value, port);
}

static void include_chosen(const struct library_plan *library_plan, size_t node, const char *reason)
{
    const struct library *library = library_plan->library;
    struct planner *planner = library_plan->planner;
    struct network_set chosen = library_plan->chosen;
    struct text list = text_new(planner->arena);
    bool on_bridge = false;

    if (library->most_names)
        chosen.count = SMALLER(chosen.count, library->most_names);
    text_append(&list, library->list_prefix ? library->list_prefix : "");
    for (size_t i = 0; i < chosen.count; i++) {
        const size_t endpoint = chosen.networks[i]->endpoints[node];
        const char *name = endpoint_interface(node_inventory(planner, node), endpoint)->name;
        text_append(&list, i ? "," : "");
        text_append(&list, name);
        on_bridge |= endpoint_interface(node_inventory(planner, node), endpoint)->bridge;
    }
    if (on_bridge && library->bridge_switch)
        offer_variable(planner, node, library->bridge_switch, "y", "the best network is on a bridge");

    const struct rdma_inventory *rdma = &node_inventory(planner, node)->rdma;
    for (size_t i = 0; library->lists_rdma_ports && i < rdma->port_count; i++)
        if (!avoids_port(library_plan, node, i) && !excludes_port(library_plan, node, &rdma->ports[i]))
            text_item(&list, ",", port_name(planner, &rdma->ports[i]));
    set_variable(planner, node, library->variable, list.string, reason)->conflicting = library->conflicting;
}

/* Where a longer list would not fit, or a prefix in it would take a good interface too, exact names keep the intent. */
static void extend_exclusion(const struct library_plan *library_plan, size_t node, const char *list)
{
    const struct library *library = library_plan->library;
    struct planner *planner = library_plan->planner;
    const struct inventory *inventory = node_inventory(planner, node);
    const char *names = names_to_avoid(library_plan, node);
    const char *variable = library->exclude_variable ? library->exclude_variable : library->variable;
    const struct setting longer = {variable, library->extend ? library->extend(planner->arena, list, names) : NULL};
    struct selection left = {.interfaces = ARENA_NEW(planner->arena, bool, inventory->interface_count)};

    if (!*names && library->extend)
        return;
    if (longer.value && !library->exclusion_is_recent)
        library->select(planner->arena, inventory, &longer, &left);
    if (keeps_chosen(library_plan, node, &left, !library->exclude_variable))
        set_variable(planner, node, variable, longer.value,
                     *list ? "the job's exclusion, and what is unreachable or slower"
                           : "so that it avoids what is unreachable")
            ->conflicting = library->exclude_variable ? library->variable : NULL;
    else if (!library->exclude_variable)
        include_chosen(library_plan, node, "the fastest working network that the job's setting leaves");
}

/* An empty variable hides what a file says, and to Open MPI it still conflicts with the other list. */
static void remove_if_empty(struct planner *planner, size_t node, const char *name)
{
    const struct setting *setting = name ? inventory_variable(node_inventory(planner, node), name) : NULL;

    if (setting && is_empty(setting->value))
        set_variable(planner, node, name, NULL, "an empty value counts as unset");
}

/* Open MPI pairs two nodes' interfaces in order, so what one node excludes, the others must exclude too. */
static bool selects_failed_interface(const struct library_plan *library_plan)
{
    const struct planner *planner = library_plan->planner;

    for (size_t node = 0; node < planner->step->node_count; node++)
        for (size_t i = 0;
             library_plan->nodes[node].role != ROLE_IDLE && i < node_inventory(planner, node)->interface_count; i++)
            if (library_plan->nodes[node].selection.interfaces[i] &&
                !set_has_interface(planner, &library_plan->chosen, node, i) &&
                interface_health(library_plan, node, i, library_plan->family, NULL) != HEALTH_GOOD)
                return true;
    return false;
}

/* Most nodes of a large step are alike, and each has two variables for every interface. */
static bool has_preferences_of_previous(const struct library_plan *library_plan, size_t node)
{
    if (node == 0 || !library_plan->nodes[node - 1].preferences)
        return false;
    const struct inventory *own = node_inventory(library_plan->planner, node);
    const struct inventory *previous = node_inventory(library_plan->planner, node - 1);
    bool same = own->interface_count == previous->interface_count;

    for (size_t i = 0; same && i < own->interface_count; i++)
        same = library_plan->nodes[node].preferences[i] == library_plan->nodes[node - 1].preferences[i] &&
               own->interfaces[i].speed == previous->interfaces[i].speed &&
               streq(own->interfaces[i].name, previous->interfaces[i].name);
    return same;
}

/*
 * Preferences alone can still send a byte to a failed interface, so that one is also excluded, but only for a program
 * that cannot set a conflicting include list after comm-tune.
 */
static void set_preferences(const struct library_plan *library_plan, size_t node, const char *reason)
{
    const struct library *library = library_plan->library;
    struct planner *planner = library_plan->planner;
    const struct inventory *inventory = node_inventory(planner, node);
    const struct program *program = node_program(planner, node);
    enum preference *interfaces = ARENA_NEW(planner->arena, enum preference, inventory->interface_count);
    struct node_view *view = &library_plan->nodes[node];

    if (!*names_to_avoid(library_plan, node) ||
        !keeps_chosen(library_plan, node, &library_plan->nodes[node].selection, false))
        return;
    for (size_t i = 0; i < inventory->interface_count; i++) {
        if (!library_plan->nodes[node].selection.interfaces[i])
            continue;
        const bool works = interface_health(library_plan, node, i, library_plan->family, NULL) == HEALTH_GOOD;

        interfaces[i] = set_has_interface(planner, &library_plan->chosen, node, i) ? PREFERENCE_CHOSEN
                        : works                                                    ? PREFERENCE_WORKING
                                                                                   : PREFERENCE_FAILED;
    }
    view->preferences = interfaces;
    if (has_preferences_of_previous(library_plan, node))
        view->preference_variables = view[-1].preference_variables;
    else
        library->prefer(planner->arena, inventory, interfaces, &view->preference_variables);
    for (size_t i = 0; i < view->preference_variables.count; i++)
        offer_variable(planner, node, view->preference_variables.items[i].name,
                       view->preference_variables.items[i].value, reason);
    if (library_plan->selects_failed && library_plan->nodes[node].role == ROLE_UNSET && program->is_compiled &&
        program_uses_mpi(program) && !program_may_set(program, library->variable) &&
        !inventory_file_line(inventory, library->variable))
        extend_exclusion(library_plan, node, "");
}

static bool sets_only_where_worse(const struct library_plan *library_plan)
{
    return library_plan->library->only_where_worse || library_plan->planner->step->options.site_enabled;
}

/* `worse` says why the library's own choice is worse, or is NULL. */
static void set_node_variables(const struct library_plan *library_plan, size_t node, const char *worse)
{
    const struct library *library = library_plan->library;
    const struct node_view *view = &library_plan->nodes[node];
    const struct inventory *inventory = node_inventory(library_plan->planner, node);

    if (view->role == ROLE_EXCLUSION) {
        if (!view->setting->locked && (!library->extend || keeps_chosen(library_plan, node, &view->selection, false)))
            extend_exclusion(library_plan, node, view->setting->value);
    } else if (view->role == ROLE_UNSET && (worse || !sets_only_where_worse(library_plan)) &&
               !(library->lists_rdma_ports && inventory->rdma.untested && inventory->rdma.port_count == 0)) {
        if (!library->prefer && !program_names(node_program(library_plan->planner, node), library->conflicting))
            include_chosen(library_plan, node, worse ? worse : "the fastest working network");
    }
    if (library->prefer && view->role != ROLE_INCLUSION && (worse || view->role == ROLE_EXCLUSION))
        set_preferences(library_plan, node, worse ? worse : "so that it prefers the fastest working network");
    if (library_plan->family != library_plan->given_family)
        set_variable(library_plan->planner, node, library->family_variable,
                     library_plan->family == AF_INET ? library->only_ipv4 : library->only_ipv6,
                     "the other family does not work on this network");
}

static void explain_no_usable_network(const struct library_plan *library_plan)
{
    struct planner *planner = library_plan->planner;
    const struct library *library = library_plan->library;
    const struct setting *family =
        library_plan->given_family ? inventory_setting(node_inventory(planner, 0), library->family_variable) : NULL;

    for (size_t i = 0; !family && i < planner->plan.finding_count; i++)
        if (planner->plan.findings[i]->kind == FINDING_LIBRARY_NO_NETWORK)
            return;
    struct finding *finding = add_finding(planner, family ? FINDING_SETTING_UNREACHABLE : FINDING_LIBRARY_NO_NETWORK,
                                          (struct fact){family ? FACT_FAMILY_UNREACHABLE : FACT_LIBRARY_NO_NETWORK,
                                                        .setting = family, .name = library->name});

    finding->provisional = true;
}

static void set_library_variables(struct planner *planner, const struct library *library)
{
    struct library_plan library_plan = view_library(planner, library);
    const char *worse = sets_only_where_worse(&library_plan) && own_choice_is_worse(&library_plan)
                            ? why_own_choice_is_worse(&library_plan)
                            : NULL;
    bool active = false;

    library_plan.selects_failed = library->prefer && selects_failed_interface(&library_plan);
    check_explicit_settings(&library_plan);
    if (planner->step->is_check)
        explain_untuned_job(&library_plan);
    if (check_second_addresses(&library_plan))
        return;
    if (library->most_names > 1 && library_plan.chosen.count > library->most_names) {
        add_finding(planner, FINDING_LIMIT_EXCEEDED,
                    FACT(TOO_MANY_NETWORKS, .name = library->name, .measured = (double)library_plan.chosen.count,
                         .expected = (double)library->most_names));
        return;
    }
    for (size_t node = 0; node < planner->step->node_count; node++) {
        if (library_plan.nodes[node].role == ROLE_IDLE)
            continue;
        active = true;
        if (worse || !planner->step->options.site_enabled) {
            remove_if_empty(planner, node, library->variable);
            remove_if_empty(planner, node, library->exclude_variable);
        }
        if (library_plan.chosen.count > 0)
            set_node_variables(&library_plan, node, worse);
    }
    if (active && library_plan.chosen.count == 0)
        explain_no_usable_network(&library_plan);
}

void set_interface_variables(struct planner *planner)
{
    for (size_t i = 0; all_libraries[i]; i++) {
        const size_t first = planner->plan.finding_count;

        set_library_variables(planner, all_libraries[i]);
        if (planner->plan.finding_count > first)
            limit_findings_by_use(planner, first, step_use(planner, all_libraries[i]->use));
    }
}
