/* The finding for a step that has no network to run on. */
#include "core/decide/culprits.h"

static bool has_proven_network(const struct plan *plan, struct text *names)
{
    for (size_t i = 0; i < plan->network_count; i++)
        if (plan->networks[i].proven)
            text_item(names, ", ",
                      arena_format(names->arena, "%s (%s)", plan->networks[i].name, plan->networks[i].subnet));
    return names->length > 0;
}

static void explain_net_word(struct decision *decision, const struct class *failed, const char *proven)
{
    const struct options *options = &decision->step->options;
    struct finding *finding = add_finding(decision, FINDING_NET_UNUSABLE);
    struct text nets = text_new(decision->arena);

    for (size_t i = 0; i < options->nets.count; i++)
        text_add(&nets, "%snet=%s", i ? "," : "", options->nets.items[i]);
    if (failed->count > 0) {
        explain_failures(decision, finding, failed);
        finding->headline =
            arena_format(decision->arena, "%s does not work on %s", nets.string, blamed(decision, finding));
    } else {
        finding->headline = arena_format(decision->arena, "%s names no network that every node is on%s", nets.string,
                                         options->forbidden.count ? ", and that the site allows" : "");
    }
    finding->advice = arena_format(decision->arena, "leave net= out, or name a network that works: %s", proven);
}

/* Where the nodes have no subnet and no interface name in common. */
static void explain_strays(struct decision *decision, struct finding *finding)
{
    for (size_t node = 0; node < decision->step->node_count; node++) {
        const struct survey *survey = node_survey(decision, node);
        size_t shown = NONE;
        bool reached = false;

        for (size_t i = 0; i < survey->endpoint_count; i++) {
            reached |= endpoint_passed(decision, node, i, PATH_ROUTED);
            if (shown == NONE || decision->map->spots[node][i].standing == STANDING_PROBED ||
                (decision->map->spots[node][i].standing == STANDING_FORBIDDEN &&
                 decision->map->spots[node][shown].standing == STANDING_LOOPBACK))
                shown = i;
        }
        if (reached)
            continue;
        blame(decision, finding, node);
        if (shown != NONE)
            finding_detail(decision->arena, finding, "%s", describe_failure(decision, node, shown, PATH_ROUTED));
    }
    finding->provisional = true;
}

static bool reached_by_anyone(const struct decision *decision, const struct finding *finding)
{
    for (size_t node = 0; node < decision->step->node_count; node++) {
        const struct survey *survey = node_survey(decision, node);

        for (size_t i = 0; survey->name == finding->nodes.names[0] && i < survey->endpoint_count; i++)
            if (endpoint_was_reached(decision, node, i))
                return true;
    }
    return false;
}

static void explain_unreachable(struct decision *decision, const struct class *failed)
{
    struct finding *finding = add_finding(decision, FINDING_NO_NETWORK);
    struct arena *arena = decision->arena;

    if (failed->count > 0)
        explain_failures(decision, finding, failed);
    else
        explain_strays(decision, finding);

    const char *nodes = blamed(decision, finding);
    if (finding->nodes.count == 0 || finding->nodes.count == decision->step->node_count) {
        finding->headline = arena_format(arena, "no network connects the nodes %s", nodes);
        finding->advice = "ask the administrator to open the TCP ports between the compute nodes, or mend the network";
        return;
    }
    finding->headline = reached_by_anyone(decision, finding)
                            ? arena_format(arena, "no network connects %s with all the other nodes", nodes)
                            : arena_format(arena, "%s cannot be reached on any network", nodes);
    finding->advice =
        arena_format(arena, "%s, or ask the administrator to mend the network", exclusion_of(decision, finding));
}

void explain_no_network(struct decision *decision)
{
    const struct plan *plan = &decision->plan;
    struct text proven = text_new(decision->arena);
    const bool others_work = has_proven_network(plan, &proven);
    struct class failed = {0};

    for (struct network *network = plan->networks; network < plan->networks + plan->network_count; network++) {
        if (network->proven)
            network->remark = "not named by net=";
        else if (network->wanted || !others_work)
            *ARENA_PUSH(decision->arena, failed.networks, failed.count) = network;
    }
    /* Whatever the site or the job makes of the finding, there is nothing to repair with until a network passes. */
    if (failed.count > 0)
        be_patient(decision, decision->step->timeout_ms);
    if (others_work)
        explain_net_word(decision, &failed, proven.string);
    else
        explain_unreachable(decision, &failed);
}
