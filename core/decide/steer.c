/* Tells each library which interfaces to use, within what the job has set itself. */
#include "core/decide/steering.h"

#include "core/base/string.h"
#include "core/decide/rdma/fabric.h"

#include <ctype.h>

static const struct library *const libraries[] = {
    &library_nccl, &library_open_mpi, &library_ucx, &library_gloo, &library_libfabric, &library_mpich, &library_hccl,
};

static bool should_avoid(const struct steering *steering, size_t node, size_t interface)
{
    const enum health health = interface_health(steering, node, interface, steering->family, NULL);

    if (health == HEALTH_UNUSED || class_has_interface(steering->decision, &steering->class, node, interface))
        return false;
    return health != HEALTH_GOOD || !interface_is_fast(steering, node, interface);
}

/* Ports that were not tested stay in use. */
static bool avoids_port(const struct steering *steering, size_t node, size_t port)
{
    const struct decision *decision = steering->decision;
    const struct rail *rail = rail_of_port(decision, node, port);

    if (decision->plan.rdma == CHECK_PASSED || decision->plan.rdma == CHECK_FAILED)
        return !rail || !rail->chosen;
    return port_is_down(&node_survey(decision, node)->rdma.ports[port]);
}

/* The interfaces and ports that the library would use on a node, and should not. */
static const char *names_to_avoid(const struct steering *steering, size_t node)
{
    const struct survey *survey = node_survey(steering->decision, node);
    struct text names = text_new(steering->decision->arena);

    for (size_t i = 0; i < survey->interface_count; i++)
        if (steering->nodes[node].selection.interfaces[i] && should_avoid(steering, node, i))
            text_item(&names, ",", survey->interfaces[i].name);
    for (size_t i = 0; steering->library->lists_rdma_ports && i < survey->rdma.port_count; i++)
        if (port_is_active(&survey->rdma.ports[i]) && avoids_port(steering, node, i))
            text_item(&names, ",", port_name(steering->decision, &survey->rdma.ports[i]));
    return names.string;
}

static bool keeps_class(const struct steering *steering, size_t node, const struct selection *selection, bool all)
{
    size_t kept = 0;

    for (size_t i = 0; i < steering->class.count; i++)
        kept += selection->interfaces[network_interface(steering->decision, steering->class.networks[i], node)];
    return all ? kept == steering->class.count : kept > 0;
}

bool own_choice_is_worse(const struct steering *steering)
{
    for (size_t node = 0; node < steering->decision->step->node_count; node++) {
        const struct node_view *view = &steering->nodes[node];

        if (view->role == ROLE_UNSET &&
            (*names_to_avoid(steering, node) || !keeps_class(steering, node, &view->selection, false)))
            return true;
    }
    return false;
}

static bool excludes_port(const struct steering *steering, size_t node, const struct rdma_port *port)
{
    const struct setting *setting = steering->nodes[node].setting;

    return setting && *setting->value == '^' && !ucx_list_allows_port(steering->decision, setting->value, port);
}

static void include_class(const struct steering *steering, size_t node, const char *reason)
{
    const struct library *library = steering->library;
    struct decision *decision = steering->decision;
    struct class class = steering->class;
    struct text list = text_new(decision->arena);

    bool on_bridge = false;

    if (library->most_names)
        class.count = SMALLER(class.count, library->most_names);
    text_append(&list, library->list_prefix ? library->list_prefix : "");
    for (size_t i = 0; i < class.count; i++) {
        const size_t endpoint = class.networks[i]->endpoints[node];
        const char *name = endpoint_interface(node_survey(decision, node), endpoint)->name;
        text_append(&list, i ? "," : "");
        if (library->takes_subnets && !isalpha((unsigned char)*name))
            text_append(&list, address_subnet(&node_survey(decision, node)->endpoints[endpoint].address).text);
        else
            text_append(&list, name);
        on_bridge |= endpoint_interface(node_survey(decision, node), endpoint)->bridge;
    }
    if (on_bridge && library->bridge_switch)
        offer_variable(decision, node, library->bridge_switch, "y", "the best network is on a bridge");

    const struct rdma_survey *rdma = &node_survey(decision, node)->rdma;
    for (size_t i = 0; library->lists_rdma_ports && i < rdma->port_count; i++)
        if (!avoids_port(steering, node, i) && !excludes_port(steering, node, &rdma->ports[i]))
            text_item(&list, ",", port_name(decision, &rdma->ports[i]));
    set_variable(decision, node, library->variable, list.string, reason)->rival =
        library->exclude_variable ? library->exclude_variable : library->rival;
}

/* Where a longer list would not fit, or a prefix in it would take a good interface too, exact names keep the intent. */
static void extend_exclusion(const struct steering *steering, size_t node, const char *list)
{
    const struct library *library = steering->library;
    struct decision *decision = steering->decision;
    const struct survey *survey = node_survey(decision, node);
    const char *names = names_to_avoid(steering, node);
    const char *variable = library->exclude_variable ? library->exclude_variable : library->variable;
    const struct setting longer = {variable, library->extend ? library->extend(decision->arena, list, names) : NULL};
    struct selection left = {.interfaces = ARENA_NEW(decision->arena, bool, survey->interface_count)};

    if (!*names && library->extend)
        return;
    if (longer.value && !library->excludes_lately)
        library->select(decision->arena, survey, &longer, &left);
    if (keeps_class(steering, node, &left, !library->exclude_variable))
        set_variable(decision, node, variable, longer.value, "the job's exclusion, and what is dead or slower")->rival =
            library->exclude_variable ? library->variable : NULL;
    else if (!library->exclude_variable)
        include_class(steering, node, "the best proven network that the job's setting leaves");
    else if (node == 0)
        add_finding(decision, FINDING_SETTING_DOUBTFUL)->headline = arena_format(
            decision->arena,
            "%s cannot leave out %s, since as a prefix that takes the good interface too; use %s in its place",
            variable, names, library->variable);
}

/* An empty variable hides what a file says, and to Open MPI it still conflicts with its twin. */
static void remove_if_empty(struct decision *decision, size_t node, const char *name)
{
    const struct setting *setting = name ? survey_variable(node_survey(decision, node), name) : NULL;

    if (setting && is_empty(setting->value))
        set_variable(decision, node, name, NULL, "an empty value counts as unset");
}

static bool sets_only_where_worse(const struct steering *steering)
{
    return steering->library->only_where_worse || steering->decision->step->options.unasked;
}

static void steer_node(const struct steering *steering, size_t node, bool worse)
{
    const struct library *library = steering->library;
    const struct node_view *view = &steering->nodes[node];
    const struct survey *survey = node_survey(steering->decision, node);

    if (view->role == ROLE_EXCLUSION) {
        if (!view->setting->locked && (!library->extend || keeps_class(steering, node, &view->selection, false)))
            extend_exclusion(steering, node, view->setting->value);
    } else if (view->role == ROLE_UNSET && (worse || !sets_only_where_worse(steering)) &&
               !(library->lists_rdma_ports && survey->rdma.untested && survey->rdma.port_count == 0)) {
        /* Even an empty line in a file makes an include list a conflict. */
        if (library->exclude_variable && survey_file_line(survey, library->exclude_variable))
            extend_exclusion(steering, node, "");
        else
            include_class(steering, node, worse ? "its own choice would fail or be slower" : "the best proven network");
    }
    if (steering->family != steering->given_family)
        set_variable(steering->decision, node, library->family_variable,
                     steering->family == AF_INET ? library->only_ipv4 : library->only_ipv6,
                     "the other family does not work on this network");
}

static void explain_no_class(const struct steering *steering)
{
    struct decision *decision = steering->decision;
    const struct library *library = steering->library;
    const struct setting *family =
        steering->given_family ? survey_setting(node_survey(decision, 0), library->family_variable) : NULL;

    for (size_t i = 0; !family && i < decision->plan.finding_count; i++)
        if (decision->plan.findings[i]->kind == FINDING_LIBRARY_NO_NETWORK)
            return;
    struct finding *finding = add_finding(decision, family ? FINDING_SETTING_UNREACHABLE : FINDING_LIBRARY_NO_NETWORK);
    finding->provisional = true;
    if (family) {
        finding->headline = arena_format(decision->arena, "%s leaves %s no network that works",
                                         describe_setting(decision, family), library->name);
        finding->advice = arena_format(decision->arena, "unset %s", family->name);
    } else {
        finding->headline =
            arena_format(decision->arena, "%s cannot be pointed at a network that works", library->name);
        finding->cause = "it takes only the first address of an interface, and that one fails";
    }
}

static void steer(struct decision *decision, const struct library *library)
{
    struct steering steering = view_library(decision, library);
    const bool worse = sets_only_where_worse(&steering) && own_choice_is_worse(&steering);
    bool active = false;

    check_explicit_settings(&steering);
    for (size_t node = 0; node < decision->step->node_count; node++) {
        if (steering.nodes[node].role == ROLE_IDLE)
            continue;
        active = true;
        if (worse || !decision->step->options.unasked) {
            remove_if_empty(decision, node, library->variable);
            remove_if_empty(decision, node, library->exclude_variable);
        }
        if (steering.class.count > 0)
            steer_node(&steering, node, worse);
    }
    if (active && steering.class.count == 0)
        explain_no_class(&steering);
}

void steer_libraries(struct decision *decision)
{
    for (size_t i = 0; i < COUNT_OF(libraries); i++)
        steer(decision, libraries[i]);
}
