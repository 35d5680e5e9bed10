/* An explicit setting wins wherever it can work. Where it cannot, the finding names it and its source. */
#include "core/plan/variables/library_plan.h"

/* What a setting selects on one node. */
struct census {
    size_t good, unsure, bad;
    size_t fatal;   /* bad ones that the library is sure to use */
    size_t culprit; /* the endpoint that best shows the failure */
};

/* Whether another node has an address in that endpoint's subnet. */
static bool has_partner(const struct planner *planner, size_t node, size_t endpoint)
{
    const struct endpoint_target *target = &planner->targets->endpoints[node][endpoint];
    size_t peers[MAX_PEERS];

    for (size_t i = choose_peers(node, planner->step->node_count, peers); i-- > 0;) {
        const struct inventory *peer = node_inventory(planner, peers[i]);

        for (size_t j = 0; target->status != ENDPOINT_LOOPBACK && j < peer->endpoint_count; j++)
            if (address_same_subnet(&peer->endpoints[j].address,
                                    &node_inventory(planner, node)->endpoints[endpoint].address))
                return true;
    }
    return target->network != NONE || target->status == ENDPOINT_DUPLICATE;
}

static struct census take_census(const struct library_plan *library_plan, size_t node)
{
    const struct inventory *inventory = node_inventory(library_plan->planner, node);
    struct census census = {.culprit = NONE};

    for (size_t i = 0; i < inventory->interface_count; i++) {
        size_t culprit = NONE;
        const enum health health = library_plan->nodes[node].selection.interfaces[i]
                                       ? interface_health(library_plan, node, i, library_plan->family, &culprit)
                                       : HEALTH_UNUSED;

        census.good += health == HEALTH_GOOD;
        census.unsure += health == HEALTH_UNSURE;
        if (health != HEALTH_BAD)
            continue;
        /* Newer libraries pass over a link without carrier, and Open MPI over one that has no partner on the peer. */
        const struct endpoint_target *target = &library_plan->planner->targets->endpoints[node][culprit];
        const bool fatal = !library_plan->library->survives_dead && target->status != ENDPOINT_NO_CARRIER &&
                           (!library_plan->library->binds_source || has_partner(library_plan->planner, node, culprit));
        census.bad++;
        census.fatal += fatal;
        if (fatal || census.culprit == NONE)
            census.culprit = culprit;
    }
    return census;
}

/* One finding of each kind for a library, however many nodes it concerns. */
struct findings {
    struct finding *of[FINDING_KINDS];
    const struct setting *setting[FINDING_KINDS];
};

static struct finding *note(struct library_plan *library_plan, struct findings *findings, enum finding_kind kind,
                            size_t node)
{
    if (!findings->of[kind]) {
        findings->of[kind] = add_finding(library_plan->planner, kind);
        findings->setting[kind] = library_plan->nodes[node].setting;
    }
    blame(library_plan->planner, findings->of[kind], node);
    return findings->of[kind];
}

/* A network that the setting selects on another node. */
static const struct network *network_meant(const struct library_plan *library_plan)
{
    const struct planner *planner = library_plan->planner;

    for (size_t node = 0; node < planner->step->node_count; node++) {
        const struct node_view *view = &library_plan->nodes[node];

        for (size_t i = 0;
             view->role == ROLE_INCLUSION && !view->selection.is_ignored && i < planner->plan.network_count; i++)
            if (view->selection.interfaces[network_interface(planner, &planner->plan.networks[i], node)])
                return &planner->plan.networks[i];
    }
    return NULL;
}

static void explain_missing(struct library_plan *library_plan, struct finding *finding, size_t node)
{
    enum { NODES_IN_DETAIL = 3 };
    struct planner *planner = library_plan->planner;
    const struct inventory *inventory = node_inventory(planner, node);
    const char *missing = library_plan->nodes[node].selection.missing;
    struct text line = text_new(planner->arena);

    if (finding->nodes.count > NODES_IN_DETAIL)
        return;
    if (missing)
        text_add(&line, "%s has no usable interface '%.40s'; ", inventory->name, missing);
    const struct network *meant = network_meant(library_plan);
    if (meant && (library_plan->nodes[node].selection.is_ignored ||
                  !library_plan->nodes[node].selection.interfaces[network_interface(planner, meant, node)])) {
        text_add(&line, "on %s, that network (%s) is called %s", inventory->name, meant->subnet,
                 endpoint_interface(inventory, meant->endpoints[node])->name);
    } else {
        text_add(&line, "%s has", inventory->name);
        for (size_t i = 0; i < inventory->interface_count; i++)
            if (has_global_address(inventory, i) && !inventory->interfaces[i].loopback)
                text_add(&line, " %s", inventory->interfaces[i].name);
    }
    finding_detail(planner->arena, finding, "%.300s", line.string);
}

static void explain_dead(struct library_plan *library_plan, struct finding *finding, size_t node, size_t endpoint)
{
    struct planner *planner = library_plan->planner;

    finding->provisional |= planner->targets->endpoints[node][endpoint].status == ENDPOINT_PROBED;
    finding_detail(
        planner->arena, finding, "%s",
        describe_failure(planner, node, endpoint, library_plan->library->binds_source ? PATH_BOUND : PATH_ROUTED));
}

static bool has_conflict(const struct library_plan *library_plan, size_t node)
{
    const char *exclude = library_plan->library->exclude_variable;

    return exclude && library_plan->nodes[node].role == ROLE_INCLUSION &&
           inventory_setting(node_inventory(library_plan->planner, node), exclude);
}

static void check_allowed(struct library_plan *library_plan, size_t node)
{
    const struct inventory *inventory = node_inventory(library_plan->planner, node);
    const struct node_view *view = &library_plan->nodes[node];

    for (size_t i = 0; i < inventory->endpoint_count; i++)
        if (library_plan->planner->targets->endpoints[node][i].status == ENDPOINT_FORBIDDEN &&
            view->selection.interfaces[inventory->endpoints[i].interface])
            note_forbidden(library_plan->planner, node, view->setting, endpoint_interface(inventory, i)->name);
}

/* The job then runs unless the library's own choice fails, which comm-tune cannot change beside the setting. */
static void note_ignored(struct library_plan *library_plan, struct findings *findings, size_t node,
                         const struct census *census)
{
    const bool fails = census->fatal > 0 || census->good + census->unsure == 0;
    struct finding *finding =
        note(library_plan, findings, fails ? FINDING_SETTING_NO_INTERFACE : FINDING_SETTING_SYNTAX, node);

    explain_missing(library_plan, finding, node);
    if (fails && census->culprit != NONE)
        explain_dead(library_plan, finding, node, census->culprit);
}

static void check_node(struct library_plan *library_plan, struct findings *findings, size_t node)
{
    const struct node_view *view = &library_plan->nodes[node];
    const struct census census = take_census(library_plan, node);
    const bool can_extend = view->role == ROLE_EXCLUSION && !view->setting->locked;
    const bool has_usable = census.good + census.unsure > 0 || view->selection.needs_no_ip;

    if (view->role == ROLE_INCLUSION && !view->selection.is_ignored)
        check_allowed(library_plan, node);
    if (can_extend && view->selection.is_ignored)
        explain_missing(library_plan, note(library_plan, findings, FINDING_SETTING_SYNTAX, node), node);
    if (can_extend && (has_usable || !library_plan->library->extend))
        return;
    if (has_conflict(library_plan, node))
        note(library_plan, findings, FINDING_SETTING_CONFLICT, node);
    else if (view->selection.is_ignored)
        note_ignored(library_plan, findings, node, &census);
    else if (view->selection.missing || (!has_usable && census.bad == 0))
        explain_missing(library_plan, note(library_plan, findings, FINDING_SETTING_NO_INTERFACE, node), node);
    else if (census.fatal > 0 || !has_usable)
        explain_dead(library_plan, note(library_plan, findings, FINDING_SETTING_UNREACHABLE, node), node,
                     census.culprit);
    else if (census.bad > 0)
        explain_dead(library_plan, note(library_plan, findings, FINDING_SETTING_DOUBTFUL, node), node, census.culprit);
}

static void write_headlines(struct library_plan *library_plan, const struct findings *findings)
{
    static const char *const predicates[FINDING_KINDS] = {
        [FINDING_SETTING_CONFLICT] = "conflicts with an exclude list",
        [FINDING_SETTING_NO_INTERFACE] = "names no usable interface",
        [FINDING_SETTING_SYNTAX] = "is ignored, since it matches no interface",
        [FINDING_SETTING_UNREACHABLE] = "selects an interface that does not work",
        [FINDING_SETTING_DOUBTFUL] = "also selects an interface that does not work",
    };
    struct planner *planner = library_plan->planner;

    for (enum finding_kind kind = 0; kind < FINDING_KINDS; kind++) {
        struct finding *finding = findings->of[kind];
        const struct setting *setting = findings->setting[kind];

        if (!finding)
            continue;
        finding->headline = arena_format(planner->arena, "%s %s on %s", describe_setting(planner, setting),
                                         predicates[kind], blamed(planner, finding));
        finding->advice = arena_format(planner->arena, "%s %s, and comm-tune names the right interface on each node",
                                       setting->file ? "remove its line from" : "unset",
                                       setting->file ? setting->file : setting->name);
    }
}

static void explain_conflict(struct library_plan *library_plan, struct finding *finding)
{
    struct planner *planner = library_plan->planner;
    size_t node = 0;

    while (!has_conflict(library_plan, node))
        node++;
    finding_detail(planner->arena, finding, "%s",
                   describe_setting(planner, inventory_setting(node_inventory(planner, node),
                                                               library_plan->library->exclude_variable)));
    finding->cause = "Open MPI drops its TCP transport where both lists are set";
}

/* The job's choice stands, but it may not know what it gives up. */
static void check_speed(struct library_plan *library_plan)
{
    struct planner *planner = library_plan->planner;
    const struct node_view *view = &library_plan->nodes[0];
    const struct network *best = NULL;

    for (size_t i = 0; i < planner->plan.network_count; i++)
        if (planner->plan.networks[i].chosen && planner->plan.networks[i].family == AF_INET)
            best = &planner->plan.networks[i];
    if (view->role != ROLE_INCLUSION || !best || library_plan->chosen.count == 0 || view->selection.needs_no_ip ||
        node_inventory(planner, 0)->rdma.port_count > 0 || !network_is_slower(library_plan->chosen.networks[0], best))
        return;
    add_finding(planner, FINDING_SETTING_SLOWER)->headline =
        arena_format(planner->arena, "%s is kept, though %s is %s", describe_setting(planner, view->setting),
                     best->name, best->preferred ? "the site's choice" : "faster");
}

void check_explicit_settings(struct library_plan *library_plan)
{
    const size_t before = library_plan->planner->plan.finding_count;
    struct findings findings = {0};

    for (size_t node = 0; node < library_plan->planner->step->node_count; node++)
        if (library_plan->nodes[node].setting)
            check_node(library_plan, &findings, node);
    write_headlines(library_plan, &findings);
    if (findings.of[FINDING_SETTING_CONFLICT])
        explain_conflict(library_plan, findings.of[FINDING_SETTING_CONFLICT]);
    if (library_plan->planner->plan.finding_count == before)
        check_speed(library_plan);
}
