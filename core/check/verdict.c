#include "core/check/verdict.h"

#include "core/runtime/text.h"
#include "core/util/string.h"

#include <string.h>

static struct suspect *suspect_for(struct arena *arena, struct verdict *verdict, enum link_fault_kind kind,
                                   struct strings nodes, bool is_used)
{
    for (struct suspect *known = verdict->suspects; known && known < verdict->suspects + verdict->suspect_count;
         known++)
        if (known->kind == kind && known->is_used == is_used && known->nodes.count == nodes.count && nodes.count > 0 &&
            memcmp(known->nodes.items, nodes.items, nodes.count * sizeof *nodes.items) == 0)
            return known;
    struct suspect *suspect = ARENA_PUSH(arena, verdict->suspects, verdict->suspect_count);
    *suspect = (struct suspect){kind, nodes, .is_used = is_used};
    return suspect;
}

static enum direction direction_of(const struct link_fault *fault)
{
    size_t sent = 0;

    for (size_t i = 0; i < fault->link_count; i++)
        sent += fault->links[i]->from == fault->nodes[0];
    const size_t received = fault->link_count - sent;

    return sent > 2 * received ? DIRECTION_SEND : received > 2 * sent ? DIRECTION_RECEIVE : DIRECTION_BOTH;
}

static void add_link_fault(struct arena *arena, struct verdict *verdict, const struct link_fault *fault)
{
    struct strings nodes = {0};

    for (size_t i = 0; i < fault->node_count; i++)
        strings_add(arena, &nodes, verdict->step->nodes[fault->nodes[i]].inventory.name);
    struct suspect *suspect = suspect_for(arena, verdict, fault->kind, nodes, fault->network->is_used);

    if (suspect->fault_count == 0 && fault->kind == LINK_FAULT_NODE)
        suspect->direction = direction_of(fault);
    suspect->confirmed |= fault->confirmed;
    *ARENA_PUSH(arena, suspect->faults, suspect->fault_count) = fault;
}

/* Where no pair of many passes, as in a ring of direct cables, the probes' finding says more than a list of links. */
static bool is_fault_of_all(const struct verdict *verdict, const struct link_fault *fault)
{
    return !fault->others_pass && verdict->step->node_count > 2 && fault->network->ip && !fault->network->ip->passed;
}

static void add_failed_nodes(struct arena *arena, struct verdict *verdict, const struct failed_nodes *failed_nodes)
{
    for (size_t i = 0; i < failed_nodes->count; i++) {
        struct strings node = {0};

        strings_add(arena, &node, failed_nodes->items[i].node);
        struct suspect *suspect = suspect_for(arena, verdict, LINK_FAULT_LOST, node, true);
        suspect->failure = failed_nodes->items[i].cause;
        suspect->confirmed = true;
    }
}

/* The measurements describe a network's fault better than the launch's probes do. */
static bool is_shown_by_measurements(const struct verdict *verdict, const struct finding *finding)
{
    const struct link_faults *link_faults = &verdict->check->link_faults;
    const enum finding_kind kind = finding->kind;

    for (size_t i = 0; i < link_faults->count; i++)
        if (link_faults->items[i].network->is_used && link_faults->items[i].others_pass &&
            link_faults->items[i].links[0]->best.result == MEASUREMENT_FAILED)
            return kind == FINDING_NO_NETWORK || kind == FINDING_NET_UNUSABLE || kind == FINDING_NETWORK_FALLBACK ||
                   kind == FINDING_MTU_BLACK_HOLE;
    return false;
}

static void add_findings(struct arena *arena, struct verdict *verdict)
{
    for (size_t i = 0; i < verdict->plan->finding_count; i++) {
        const struct finding *finding = verdict->plan->findings[i];

        if (finding->severity < SEVERITY_ERROR || !finding_is_fault(finding->kind) || finding->nodes.count == 0 ||
            finding->on_all_nodes || is_shown_by_measurements(verdict, finding))
            continue;
        /* The limit is comm-tune's, so the node is untested and not at fault. */
        if (finding->kind == FINDING_LIMIT_EXCEEDED) {
            verdict->failure = verdict->failure ? verdict->failure : "a limit of comm-tune was exceeded";
            continue;
        }
        struct suspect *suspect = suspect_for(arena, verdict, LINK_FAULT_NODE, finding->nodes, true);
        suspect->finding = suspect->finding ? suspect->finding : finding;
        suspect->confirmed = true;
    }
}

static size_t count_links_of(const struct verdict *verdict, const char *name)
{
    size_t count = 0;

    for (size_t i = 0; i < verdict->suspect_count; i++)
        count += verdict->suspects[i].is_used && strings_have(&verdict->suspects[i].nodes, name);
    return count;
}

/* One end of a link is enough: the one that is in more faults, or else the later. Other pairs must have passed. */
static const char *nodes_to_exclude(struct arena *arena, const struct verdict *verdict)
{
    struct strings exclude = {0};

    for (int of_links = 0; of_links <= 1; of_links++) {
        for (size_t i = 0; i < verdict->suspect_count; i++) {
            const struct suspect *suspect = &verdict->suspects[i];
            const char *const *names = suspect->nodes.items;

            if (!suspect_counts(verdict, suspect) || (suspect->kind == LINK_FAULT_LINK) != of_links)
                continue;
            for (size_t node = 0; !of_links && node < suspect->nodes.count; node++)
                strings_add(arena, &exclude, names[node]);
            if (of_links && suspect->faults[0]->others_pass && !strings_have(&exclude, names[0]) &&
                !strings_have(&exclude, names[1]))
                strings_add(arena, &exclude,
                            names[count_links_of(verdict, names[0]) <= count_links_of(verdict, names[1])]);
        }
    }
    return hostlist_compress(arena, &exclude);
}

/* NULL where every link that counts has a result. */
static const char *describe_unmeasured(struct arena *arena, const struct check *check)
{
    for (size_t i = 0; i < check->network_count; i++) {
        const struct tested_network *network = &check->networks[i];
        size_t count = 0;

        for (const struct link *link = network->links; link < network->links + network->link_count; link++)
            count += link->from != link->to && link->best.result == MEASUREMENT_UNTESTED;
        if (network->is_used && count > 0)
            return arena_format(arena, "%zu links of %s could not be measured", count, network->name);
    }
    return NULL;
}

static bool has_tested_links(const struct verdict *verdict)
{
    return verdict->step->node_count > 1 && verdict->plan->network_count > 0;
}

/* A site may drain the node on this result, so a bad link, a split or a failure of comm-tune does not list it. */
static void judge_one_node(struct arena *arena, struct verdict *verdict, bool failed)
{
    struct strings bad_partners = {0};
    bool is_at_fault = false, is_lost = false;

    for (size_t i = 0; i < verdict->suspect_count; i++) {
        const struct suspect *suspect = &verdict->suspects[i];

        if (!suspect_counts(verdict, suspect) || suspect->kind == LINK_FAULT_LINK)
            continue;
        is_at_fault |= suspect->kind == LINK_FAULT_NODE && strings_have(&suspect->nodes, verdict->node);
        is_lost |= suspect->kind == LINK_FAULT_LOST && strings_have(&suspect->nodes, verdict->node);
        for (size_t node = 0; node < suspect->nodes.count; node++)
            if (!streq(suspect->nodes.items[node], verdict->node))
                strings_add(arena, &bad_partners, suspect->nodes.items[node]);
    }
    verdict->exclude = is_at_fault ? verdict->node : "";
    if (is_at_fault || verdict->failure)
        return;
    if (is_lost || (!failed && !has_tested_links(verdict))) {
        verdict->failure = arena_format(arena, "%s was not tested", verdict->node);
    } else if (bad_partners.count > 0) {
        verdict->bad_partners = bad_partners;
        verdict->failure = arena_format(arena, "%s has no healthy partners to be tested against", verdict->node);
    }
}

void reach_verdict(struct arena *arena, struct verdict *verdict, const struct failed_nodes *failed_nodes)
{
    add_failed_nodes(arena, verdict, failed_nodes);
    for (size_t i = 0; i < verdict->check->link_faults.count; i++)
        if (!is_fault_of_all(verdict, &verdict->check->link_faults.items[i]))
            add_link_fault(arena, verdict, &verdict->check->link_faults.items[i]);
    add_findings(arena, verdict);
    if (failed_nodes->has_unknown && !verdict->failure)
        verdict->failure = "some tasks never joined";
    if (!verdict->failure && verdict->suspect_count == 0)
        verdict->failure = describe_unmeasured(arena, verdict->check);
    verdict->exclude = nodes_to_exclude(arena, verdict);
    bool failed = verdict->plan->finding_count > 0 && verdict->plan->findings[0]->severity == SEVERITY_ERROR;

    for (size_t i = 0; i < verdict->suspect_count; i++)
        failed |= suspect_counts(verdict, &verdict->suspects[i]);
    if (verdict->node)
        judge_one_node(arena, verdict, failed);
    verdict->conclusion = verdict->failure ? CHECK_IS_INCOMPLETE : failed ? CHECK_IS_FAILED : CHECK_IS_PASSED;
}
