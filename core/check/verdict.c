#include "core/check/verdict.h"

#include "core/runtime/text.h"
#include "core/util/string.h"

#include <string.h>

const char *conclusion_name(enum conclusion conclusion)
{
    static const char *const names[] = {"passed", "failed", "incomplete"};

    return names[conclusion];
}

const char *rate_in_words(struct arena *arena, uint32_t kbps)
{
    return kbps >= 999500 ? arena_format(arena, "%.3g Gb/s", kbps / 1e6) : arena_format(arena, "%.3g Mb/s", kbps / 1e3);
}

const char *trip_in_words(struct arena *arena, uint32_t ns)
{
    return ns >= 999500 ? arena_format(arena, "%.1f ms", ns / 1e6) : arena_format(arena, "%.3g us", ns / 1e3);
}

static const char *node_name(const struct verdict *verdict, size_t node)
{
    return verdict->step->nodes[node].inventory.name;
}

/* The same nodes with the same kind of fault are one culprit. */
static struct suspect *suspect_for(struct arena *arena, struct verdict *verdict, const char *kind, struct strings nodes,
                                   bool is_used)
{
    for (struct suspect *known = verdict->suspects; known && known < verdict->suspects + verdict->suspect_count;
         known++)
        if (streq(known->kind, kind) && known->is_used == is_used && known->nodes.count == nodes.count &&
            memcmp(known->nodes.items, nodes.items, nodes.count * sizeof *nodes.items) == 0)
            return known;
    struct suspect *suspect = ARENA_PUSH(arena, verdict->suspects, verdict->suspect_count);
    *suspect = (struct suspect){kind, nodes, .is_used = is_used};
    return suspect;
}

static const char *direction_of(const struct link_fault *link_fault)
{
    size_t sent = 0;

    for (size_t i = 0; i < link_fault->link_count; i++)
        sent += link_fault->links[i]->from == link_fault->nodes[0];
    const size_t received = link_fault->link_count - sent;
    return sent > 2 * received ? "send" : received > 2 * sent ? "receive" : "both";
}

static const char *describe_link_fault(struct arena *arena, const struct link_fault *link_fault,
                                       const struct suspect *suspect, bool dead)
{
    const char *nodes = hostlist_brief(arena, &suspect->nodes), *direction = direction_of(link_fault);

    if (link_fault->kind == LINK_FAULT_SPLIT)
        return arena_format(arena, "the fabric is split: %s reach each other, but the other nodes %s", nodes,
                            dead ? "not at all" : "only slowly");
    if (link_fault->kind == LINK_FAULT_LINK)
        return arena_format(arena, "the link between %s and %s is %s", suspect->nodes.items[0], suspect->nodes.items[1],
                            dead ? "blocked" : "slow");
    if (streq(direction, "both"))
        return arena_format(arena, "%s is %s", nodes, dead ? "cut off" : "slow");
    if (dead)
        return arena_format(arena, "%s %s", nodes,
                            streq(direction, "send") ? "cannot reach the others" : "cannot be reached");
    return arena_format(arena, "%s is slow to %s", nodes, direction);
}

static void add_link_fault(struct arena *arena, struct verdict *verdict, const struct link_fault *link_fault)
{
    static const char *const kinds[] = {"node", "link", "split"};
    const struct tested_network *network = link_fault->network;
    const struct link *shown = link_fault->links[0];
    struct strings nodes = {0};
    struct text detail = text_new(arena);

    strings_add(arena, &nodes, node_name(verdict, link_fault->nodes[0]));
    for (size_t i = 1; i < link_fault->node_count; i++)
        strings_add(arena, &nodes, node_name(verdict, link_fault->nodes[i]));
    for (size_t i = 0; i < link_fault->link_count; i++)
        if (link_fault->links[i]->confirmed_bad &&
            (!shown->confirmed_bad || link_fault->links[i]->best.kbps > shown->best.kbps))
            shown = link_fault->links[i];

    const bool dead = shown->best.result == MEASUREMENT_FAILED;
    struct suspect *suspect = suspect_for(arena, verdict, kinds[link_fault->kind], nodes, network->is_used);
    if (!suspect->headline) {
        suspect->headline = describe_link_fault(arena, link_fault, suspect, dead);
        suspect->direction = link_fault->kind == LINK_FAULT_NODE ? direction_of(link_fault) : NULL;
        suspect->kbps = dead ? 0 : shown->best.kbps;
    }
    suspect->confirmed |= link_fault->confirmed;
    strings_add(arena, &suspect->networks, network->name);
    text_add(&detail, "%s  %s -> %s  ", network->name, node_name(verdict, shown->from), node_name(verdict, shown->to));
    if (dead)
        text_add(&detail, "nothing gets through");
    else
        text_add(&detail, "%s and %s, against a typical %s and %s", rate_in_words(arena, shown->best.kbps),
                 trip_in_words(arena, shown->best.round_trip_ns), rate_in_words(arena, network->typical.kbps),
                 trip_in_words(arena, network->typical.round_trip_ns));
    if (link_fault->link_count > 1)
        text_add(&detail, " (%zu such links)", link_fault->link_count);
    *ARENA_PUSH(arena, suspect->details, suspect->detail_count) = detail.string;
}

static void add_casualties(struct arena *arena, struct verdict *verdict, const struct failed_nodes *failed_nodes)
{
    for (size_t i = 0; i < failed_nodes->count; i++) {
        struct strings node = {0};

        strings_add(arena, &node, failed_nodes->items[i].node);
        struct suspect *suspect = suspect_for(arena, verdict, "lost", node, true);
        suspect->headline =
            arena_format(arena, "%s could not be checked: %s", node.items[0], failed_nodes->items[i].cause);
        suspect->confirmed = true;
    }
}

/* The measurements tell more of a network's fault than the probes do. */
static bool is_told_by_measurements(const struct verdict *verdict, const struct finding *finding)
{
    const struct link_faults *link_faults = &verdict->check->link_faults;
    const enum finding_kind kind = finding->kind;

    for (size_t i = 0; i < link_faults->count; i++)
        if (link_faults->items[i].network->is_used && link_faults->items[i].links[0]->best.result == MEASUREMENT_FAILED)
            return kind == FINDING_NO_NETWORK || kind == FINDING_NET_UNUSABLE || kind == FINDING_NETWORK_FALLBACK ||
                   kind == FINDING_MTU_BLACK_HOLE;
    return false;
}

static void add_findings(struct arena *arena, struct verdict *verdict)
{
    for (size_t i = 0; i < verdict->plan->finding_count; i++) {
        const struct finding *finding = verdict->plan->findings[i];

        if (finding->severity < SEVERITY_ERROR || !finding_is_fault(finding->kind) || finding->nodes.count == 0 ||
            finding->nodes.count == verdict->step->node_count || is_told_by_measurements(verdict, finding))
            continue;
        struct suspect *suspect = suspect_for(arena, verdict, "node", finding->nodes, true);
        suspect->headline = suspect->headline ? suspect->headline : finding->headline;
        suspect->confirmed = true;
    }
}

static bool lists(const struct strings *list, const char *name)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i] == name)
            return true;
    return false;
}

static size_t count_links_of(const struct verdict *verdict, const char *name)
{
    size_t count = 0;

    for (size_t i = 0; i < verdict->suspect_count; i++)
        count += verdict->suspects[i].is_used && lists(&verdict->suspects[i].nodes, name);
    return count;
}

/* One end of a link is enough: the one that is in more faults, or else the later. */
static const char *nodes_to_exclude(struct arena *arena, const struct verdict *verdict)
{
    struct strings exclude = {0};

    for (int of_links = 0; of_links <= 1; of_links++) {
        for (size_t i = 0; i < verdict->suspect_count; i++) {
            const struct suspect *suspect = &verdict->suspects[i];
            const char *const *names = suspect->nodes.items;

            if (!suspect->is_used || (verdict->failure && !suspect->confirmed) ||
                streq(suspect->kind, "link") != of_links)
                continue;
            for (size_t node = 0; !of_links && node < suspect->nodes.count; node++)
                strings_add(arena, &exclude, names[node]);
            if (of_links && !lists(&exclude, names[0]) && !lists(&exclude, names[1]))
                strings_add(arena, &exclude,
                            names[count_links_of(verdict, names[0]) <= count_links_of(verdict, names[1])]);
        }
    }
    return hostlist_compress(arena, &exclude);
}

static const char *describe_coverage(struct arena *arena, const struct verdict *verdict)
{
    const struct check *check = verdict->check;
    const size_t nodes = verdict->step->node_count, all = rounds_for_all_pairs(nodes);

    if (nodes == 0)
        return "nothing was tested";
    if (verdict->plan->network_count == 0 && verdict->plan->finding_count == 0)
        return "no traffic leaves the host, so no link was tested";
    if (check->network_count == 0)
        return nodes > ALL_PAIRS_NODES ? "a launch's checks, on a sample of the pairs; no speed was measured"
                                       : "a launch's checks; no speed was measured";
    if (check->slots_done < check->slots_planned)
        return arena_format(arena, "%zu%% of the planned measurements", 100 * check->slots_done / check->slots_planned);
    if (check->rounds < all)
        return arena_format(
            arena, "a sample: %zu of each node's %zu partners, which can miss one bad link (--all-pairs takes all)",
            check->rounds, nodes - 1);
    return "all pairs, in both directions";
}

static const char *summarise(struct arena *arena, struct verdict *verdict)
{
    const struct plan *plan = verdict->plan;
    const char *first = NULL;
    size_t faults = 0;

    for (size_t i = 0; i < verdict->suspect_count; i++)
        if (verdict->suspects[i].is_used && (verdict->suspects[i].confirmed || !verdict->failure) && faults++ == 0)
            first = verdict->suspects[i].headline;
    if (!first && plan->finding_count > 0 && plan->findings[0]->severity == SEVERITY_ERROR)
        first = plan->findings[0]->headline;
    verdict->conclusion = verdict->failure ? CHECK_IS_INCOMPLETE : first ? CHECK_IS_FAILED : CHECK_IS_PASSED;
    if (faults > 1)
        first = arena_format(arena, "%s, and %zu more", first, faults - 1);
    if (verdict->failure)
        return first ? arena_format(arena, "%s; so far, %s", verdict->failure, first) : verdict->failure;
    return first ? first : "no fault on any network that jobs would use";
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

void reach_verdict(struct arena *arena, struct verdict *verdict, const struct failed_nodes *failed_nodes)
{
    add_casualties(arena, verdict, failed_nodes);
    for (size_t i = 0; i < verdict->check->link_faults.count; i++)
        add_link_fault(arena, verdict, &verdict->check->link_faults.items[i]);
    add_findings(arena, verdict);
    if (failed_nodes->has_unknown && !verdict->failure)
        verdict->failure = "some tasks never joined";
    if (!verdict->failure && verdict->suspect_count == 0)
        verdict->failure = describe_unmeasured(arena, verdict->check);
    verdict->exclude = nodes_to_exclude(arena, verdict);
    verdict->coverage = describe_coverage(arena, verdict);
    verdict->summary = summarise(arena, verdict);
}
