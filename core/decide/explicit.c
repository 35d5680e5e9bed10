/* An explicit setting wins wherever it can work. Where it cannot, the finding names it and its source. */
#include "core/decide/steering.h"

/* What a setting selects on one node. */
struct census {
    size_t good, unsure, bad;
    size_t fatal;   /* bad ones that the library is sure to use */
    size_t culprit; /* the endpoint that best shows the failure */
};

/* Whether another node has an address in that endpoint's subnet. */
static bool has_partner(const struct decision *decision, size_t node, size_t endpoint)
{
    const struct spot *spot = &decision->map->spots[node][endpoint];
    size_t peers[MAX_PEERS];

    for (size_t i = choose_peers(node, decision->step->node_count, peers); i-- > 0;) {
        const struct survey *peer = node_survey(decision, peers[i]);

        for (size_t j = 0; spot->standing != STANDING_LOOPBACK && j < peer->endpoint_count; j++)
            if (address_same_subnet(&peer->endpoints[j].address,
                                    &node_survey(decision, node)->endpoints[endpoint].address))
                return true;
    }
    return spot->network != NONE || spot->standing == STANDING_DUPLICATE;
}

static struct census take_census(const struct steering *steering, size_t node)
{
    const struct survey *survey = node_survey(steering->decision, node);
    struct census census = {.culprit = NONE};

    for (size_t i = 0; i < survey->interface_count; i++) {
        size_t culprit = NONE;
        const enum health health = steering->nodes[node].selection.interfaces[i]
                                       ? interface_health(steering, node, i, steering->family, &culprit)
                                       : HEALTH_UNUSED;

        census.good += health == HEALTH_GOOD;
        census.unsure += health == HEALTH_UNSURE;
        if (health != HEALTH_BAD)
            continue;
        /* Newer libraries pass over a link without carrier, and Open MPI over one that has no partner on the peer. */
        const struct spot *spot = &steering->decision->map->spots[node][culprit];
        const bool fatal = !steering->library->survives_dead && spot->standing != STANDING_NO_CARRIER &&
                           (!steering->library->binds_source || has_partner(steering->decision, node, culprit));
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

static struct finding *note(struct steering *steering, struct findings *findings, enum finding_kind kind, size_t node)
{
    if (!findings->of[kind]) {
        findings->of[kind] = add_finding(steering->decision, kind);
        findings->setting[kind] = steering->nodes[node].setting;
    }
    blame(steering->decision, findings->of[kind], node);
    return findings->of[kind];
}

/* A network that the setting selects on another node. */
static const struct network *network_meant(const struct steering *steering)
{
    const struct decision *decision = steering->decision;

    for (size_t node = 0; node < decision->step->node_count; node++) {
        const struct node_view *view = &steering->nodes[node];

        for (size_t i = 0;
             view->role == ROLE_INCLUSION && !view->selection.is_ignored && i < decision->plan.network_count; i++)
            if (view->selection.interfaces[network_interface(decision, &decision->plan.networks[i], node)])
                return &decision->plan.networks[i];
    }
    return NULL;
}

static void explain_missing(struct steering *steering, struct finding *finding, size_t node)
{
    enum { NODES_IN_DETAIL = 3 };
    struct decision *decision = steering->decision;
    const struct survey *survey = node_survey(decision, node);
    const char *missing = steering->nodes[node].selection.missing;
    struct text line = text_new(decision->arena);

    if (finding->nodes.count > NODES_IN_DETAIL)
        return;
    if (missing)
        text_add(&line, "%s has no usable interface '%.40s'; ", survey->name, missing);
    const struct network *meant = network_meant(steering);
    if (meant && (steering->nodes[node].selection.is_ignored ||
                  !steering->nodes[node].selection.interfaces[network_interface(decision, meant, node)])) {
        text_add(&line, "on %s, that network (%s) is called %s", survey->name, meant->subnet,
                 endpoint_interface(survey, meant->endpoints[node])->name);
    } else {
        text_add(&line, "%s has", survey->name);
        for (size_t i = 0; i < survey->interface_count; i++)
            if (has_global_address(survey, i) && !survey->interfaces[i].loopback)
                text_add(&line, " %s", survey->interfaces[i].name);
    }
    finding_detail(decision->arena, finding, "%.300s", line.string);
}

static void explain_dead(struct steering *steering, struct finding *finding, size_t node, size_t endpoint)
{
    struct decision *decision = steering->decision;

    finding->provisional |= decision->map->spots[node][endpoint].standing == STANDING_PROBED;
    finding_detail(
        decision->arena, finding, "%s",
        describe_failure(decision, node, endpoint, steering->library->binds_source ? PATH_BOUND : PATH_ROUTED));
}

static bool has_conflict(const struct steering *steering, size_t node)
{
    const char *exclude = steering->library->exclude_variable;

    return exclude && steering->nodes[node].role == ROLE_INCLUSION &&
           survey_setting(node_survey(steering->decision, node), exclude);
}

static void check_allowed(struct steering *steering, size_t node)
{
    const struct survey *survey = node_survey(steering->decision, node);
    const struct node_view *view = &steering->nodes[node];

    for (size_t i = 0; i < survey->endpoint_count; i++)
        if (steering->decision->map->spots[node][i].standing == STANDING_FORBIDDEN &&
            view->selection.interfaces[survey->endpoints[i].interface])
            note_forbidden(steering->decision, node, view->setting, endpoint_interface(survey, i)->name);
}

/* The job then runs unless the library's own choice fails, which comm-tune cannot change beside the setting. */
static void note_ignored(struct steering *steering, struct findings *findings, size_t node, const struct census *census)
{
    const bool fails = census->fatal > 0 || census->good + census->unsure == 0;
    struct finding *finding =
        note(steering, findings, fails ? FINDING_SETTING_NO_INTERFACE : FINDING_SETTING_SYNTAX, node);

    explain_missing(steering, finding, node);
    if (fails && census->culprit != NONE)
        explain_dead(steering, finding, node, census->culprit);
}

static void check_node(struct steering *steering, struct findings *findings, size_t node)
{
    const struct node_view *view = &steering->nodes[node];
    const struct census census = take_census(steering, node);
    const bool can_extend = view->role == ROLE_EXCLUSION && !view->setting->locked;
    const bool has_usable = census.good + census.unsure > 0 || view->selection.needs_no_ip;

    if (view->role == ROLE_INCLUSION && !view->selection.is_ignored)
        check_allowed(steering, node);
    if (can_extend && view->selection.is_ignored)
        explain_missing(steering, note(steering, findings, FINDING_SETTING_SYNTAX, node), node);
    if (can_extend && (has_usable || !steering->library->extend))
        return;
    if (has_conflict(steering, node))
        note(steering, findings, FINDING_SETTING_CONFLICT, node);
    else if (view->selection.is_ignored)
        note_ignored(steering, findings, node, &census);
    else if (view->selection.missing || (!has_usable && census.bad == 0))
        explain_missing(steering, note(steering, findings, FINDING_SETTING_NO_INTERFACE, node), node);
    else if (census.fatal > 0 || !has_usable)
        explain_dead(steering, note(steering, findings, FINDING_SETTING_UNREACHABLE, node), node, census.culprit);
    else if (census.bad > 0)
        explain_dead(steering, note(steering, findings, FINDING_SETTING_DOUBTFUL, node), node, census.culprit);
}

static void write_headlines(struct steering *steering, const struct findings *findings)
{
    static const char *const predicates[FINDING_KINDS] = {
        [FINDING_SETTING_CONFLICT] = "conflicts with an exclude list",
        [FINDING_SETTING_NO_INTERFACE] = "names no usable interface",
        [FINDING_SETTING_SYNTAX] = "is ignored, since it matches no interface",
        [FINDING_SETTING_UNREACHABLE] = "selects an interface that does not work",
        [FINDING_SETTING_DOUBTFUL] = "also selects an interface that does not work",
    };
    struct decision *decision = steering->decision;

    for (enum finding_kind kind = 0; kind < FINDING_KINDS; kind++) {
        struct finding *finding = findings->of[kind];
        const struct setting *setting = findings->setting[kind];

        if (!finding)
            continue;
        finding->headline = arena_format(decision->arena, "%s %s on %s", describe_setting(decision, setting),
                                         predicates[kind], blamed(decision, finding));
        finding->advice = arena_format(decision->arena, "%s %s, and comm-tune names the right interface on each node",
                                       setting->file ? "remove its line from" : "unset",
                                       setting->file ? setting->file : setting->name);
    }
}

static void explain_conflict(struct steering *steering, struct finding *finding)
{
    struct decision *decision = steering->decision;
    size_t node = 0;

    while (!has_conflict(steering, node))
        node++;
    finding_detail(
        decision->arena, finding, "%s",
        describe_setting(decision, survey_setting(node_survey(decision, node), steering->library->exclude_variable)));
    finding->cause = "Open MPI drops its TCP transport where both lists are set";
}

/* The job's choice stands, but it may not know what it gives up. */
static void check_speed(struct steering *steering)
{
    struct decision *decision = steering->decision;
    const struct node_view *view = &steering->nodes[0];
    const struct network *best = NULL;

    for (size_t i = 0; i < decision->plan.network_count; i++)
        if (decision->plan.networks[i].chosen && decision->plan.networks[i].family == AF_INET)
            best = &decision->plan.networks[i];
    if (view->role != ROLE_INCLUSION || !best || steering->class.count == 0 || view->selection.needs_no_ip ||
        node_survey(decision, 0)->rdma.port_count > 0 || !network_is_slower(steering->class.networks[0], best))
        return;
    add_finding(decision, FINDING_SETTING_SLOWER)->headline =
        arena_format(decision->arena, "%s is kept, though %s is %s", describe_setting(decision, view->setting),
                     best->name, best->preferred ? "the site's choice" : "faster");
}

void check_explicit_settings(struct steering *steering)
{
    const size_t before = steering->decision->plan.finding_count;
    struct findings findings = {0};

    for (size_t node = 0; node < steering->decision->step->node_count; node++)
        if (steering->nodes[node].setting)
            check_node(steering, &findings, node);
    write_headlines(steering, &findings);
    if (findings.of[FINDING_SETTING_CONFLICT])
        explain_conflict(steering, findings.of[FINDING_SETTING_CONFLICT]);
    if (steering->decision->plan.finding_count == before)
        check_speed(steering);
}
