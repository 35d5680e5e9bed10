#include "core/examine/verdict.h"

#include "core/base/string.h"
#include "core/base/text.h"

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
    return verdict->step->nodes[node].survey.name;
}

/* The same nodes with the same kind of fault are one culprit. */
static struct culprit *culprit_for(struct arena *arena, struct verdict *verdict, const char *kind,
                                   struct hostlist nodes, bool matters)
{
    for (struct culprit *known = verdict->culprits; known && known < verdict->culprits + verdict->culprit_count;
         known++)
        if (streq(known->kind, kind) && known->matters == matters && known->nodes.count == nodes.count &&
            memcmp(known->nodes.names, nodes.names, nodes.count * sizeof *nodes.names) == 0)
            return known;
    struct culprit *culprit = ARENA_PUSH(arena, verdict->culprits, verdict->culprit_count);
    *culprit = (struct culprit){kind, nodes, .matters = matters};
    return culprit;
}

static const char *direction_of(const struct suspect *suspect)
{
    size_t sent = 0;

    for (size_t i = 0; i < suspect->link_count; i++)
        sent += suspect->links[i]->from == suspect->nodes[0];
    const size_t received = suspect->link_count - sent;
    return sent > 2 * received ? "send" : received > 2 * sent ? "receive" : "both";
}

static const char *describe_fault(struct arena *arena, const struct suspect *suspect, const struct culprit *culprit,
                                  bool dead)
{
    const char *nodes = hostlist_brief(arena, &culprit->nodes), *direction = direction_of(suspect);

    if (suspect->kind == SUSPECT_SPLIT)
        return arena_format(arena, "the fabric is split: %s reach each other, but the other nodes %s", nodes,
                            dead ? "not at all" : "only slowly");
    if (suspect->kind == SUSPECT_LINK)
        return arena_format(arena, "the link between %s and %s is %s", culprit->nodes.names[0], culprit->nodes.names[1],
                            dead ? "blocked" : "slow");
    if (streq(direction, "both"))
        return arena_format(arena, "%s is %s", nodes, dead ? "cut off" : "slow");
    if (dead)
        return arena_format(arena, "%s %s", nodes,
                            streq(direction, "send") ? "cannot reach the others" : "cannot be reached");
    return arena_format(arena, "%s is slow to %s", nodes, direction);
}

static void add_suspect(struct arena *arena, struct verdict *verdict, const struct suspect *suspect)
{
    static const char *const kinds[] = {"node", "link", "split"};
    const struct lane *lane = suspect->lane;
    const struct link *shown = suspect->links[0];
    struct hostlist nodes = {0};
    struct text detail = text_new(arena);

    hostlist_add(arena, &nodes, node_name(verdict, suspect->nodes[0]));
    for (size_t i = 1; i < suspect->node_count; i++)
        hostlist_add(arena, &nodes, node_name(verdict, suspect->nodes[i]));
    for (size_t i = 0; i < suspect->link_count; i++)
        if (suspect->links[i]->convicted && (!shown->convicted || suspect->links[i]->best.kbps > shown->best.kbps))
            shown = suspect->links[i];

    const bool dead = shown->best.result == READING_FAILED;
    struct culprit *culprit = culprit_for(arena, verdict, kinds[suspect->kind], nodes, lane->matters);
    if (!culprit->headline) {
        culprit->headline = describe_fault(arena, suspect, culprit, dead);
        culprit->direction = suspect->kind == SUSPECT_NODE ? direction_of(suspect) : NULL;
        culprit->kbps = dead ? 0 : shown->best.kbps;
    }
    culprit->confirmed |= suspect->confirmed;
    hostlist_add(arena, &culprit->lanes, lane->name);
    text_add(&detail, "%s  %s -> %s  ", lane->name, node_name(verdict, shown->from), node_name(verdict, shown->to));
    if (dead)
        text_add(&detail, "nothing gets through");
    else
        text_add(&detail, "%s and %s, against a typical %s and %s", rate_in_words(arena, shown->best.kbps),
                 trip_in_words(arena, shown->best.round_trip_ns), rate_in_words(arena, lane->typical.kbps),
                 trip_in_words(arena, lane->typical.round_trip_ns));
    if (suspect->link_count > 1)
        text_add(&detail, " (%zu such links)", suspect->link_count);
    *ARENA_PUSH(arena, culprit->details, culprit->detail_count) = detail.string;
}

static void add_casualties(struct arena *arena, struct verdict *verdict, const struct casualties *casualties)
{
    for (size_t i = 0; i < casualties->count; i++) {
        struct hostlist node = {0};

        hostlist_add(arena, &node, casualties->items[i].node);
        struct culprit *culprit = culprit_for(arena, verdict, "lost", node, true);
        culprit->headline =
            arena_format(arena, "%s could not be checked: %s", node.names[0], casualties->items[i].cause);
        culprit->confirmed = true;
    }
}

/* The measurements tell more of a network's fault than the probes do. */
static bool is_told_by_measurements(const struct verdict *verdict, const struct finding *finding)
{
    const struct suspects *suspects = &verdict->examination->suspects;
    const enum finding_kind kind = finding->kind;

    for (size_t i = 0; i < suspects->count; i++)
        if (suspects->items[i].lane->matters && suspects->items[i].links[0]->best.result == READING_FAILED)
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
        struct culprit *culprit = culprit_for(arena, verdict, "node", finding->nodes, true);
        culprit->headline = culprit->headline ? culprit->headline : finding->headline;
        culprit->confirmed = true;
    }
}

static bool lists(const struct hostlist *list, const char *name)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->names[i] == name)
            return true;
    return false;
}

static size_t count_links_of(const struct verdict *verdict, const char *name)
{
    size_t count = 0;

    for (size_t i = 0; i < verdict->culprit_count; i++)
        count += verdict->culprits[i].matters && lists(&verdict->culprits[i].nodes, name);
    return count;
}

/* One end of a link is enough: the one that is in more faults, or else the later. */
static const char *nodes_to_exclude(struct arena *arena, const struct verdict *verdict)
{
    struct hostlist exclude = {0};

    for (int of_links = 0; of_links <= 1; of_links++) {
        for (size_t i = 0; i < verdict->culprit_count; i++) {
            const struct culprit *culprit = &verdict->culprits[i];
            const char *const *names = culprit->nodes.names;

            if (!culprit->matters || (verdict->trouble && !culprit->confirmed) ||
                streq(culprit->kind, "link") != of_links)
                continue;
            for (size_t node = 0; !of_links && node < culprit->nodes.count; node++)
                hostlist_add(arena, &exclude, names[node]);
            if (of_links && !lists(&exclude, names[0]) && !lists(&exclude, names[1]))
                hostlist_add(arena, &exclude,
                             names[count_links_of(verdict, names[0]) <= count_links_of(verdict, names[1])]);
        }
    }
    return hostlist_compress(arena, &exclude);
}

static const char *describe_coverage(struct arena *arena, const struct verdict *verdict)
{
    const struct examination *examination = verdict->examination;
    const size_t nodes = verdict->step->node_count, all = rounds_for_all_pairs(nodes);

    if (nodes == 0)
        return "nothing was tested";
    if (verdict->plan->network_count == 0 && verdict->plan->finding_count == 0)
        return "no traffic leaves the host, so no link was tested";
    if (examination->lane_count == 0)
        return nodes > ALL_PAIRS_NODES ? "a launch's checks, on a sample of the pairs; no speed was measured"
                                       : "a launch's checks; no speed was measured";
    if (examination->slots_done < examination->slots_planned)
        return arena_format(arena, "%zu%% of the planned measurements",
                            100 * examination->slots_done / examination->slots_planned);
    if (examination->rounds < all)
        return arena_format(
            arena, "a sample: %zu of each node's %zu partners, which can miss one bad link (--all-pairs takes all)",
            examination->rounds, nodes - 1);
    return "all pairs, in both directions";
}

static const char *summarise(struct arena *arena, struct verdict *verdict)
{
    const struct plan *plan = verdict->plan;
    const char *first = NULL;
    size_t faults = 0;

    for (size_t i = 0; i < verdict->culprit_count; i++)
        if (verdict->culprits[i].matters && (verdict->culprits[i].confirmed || !verdict->trouble) && faults++ == 0)
            first = verdict->culprits[i].headline;
    if (!first && plan->finding_count > 0 && plan->findings[0]->severity == SEVERITY_ERROR)
        first = plan->findings[0]->headline;
    verdict->conclusion = verdict->trouble ? CHECK_IS_INCOMPLETE : first ? CHECK_IS_FAILED : CHECK_IS_PASSED;
    if (faults > 1)
        first = arena_format(arena, "%s, and %zu more", first, faults - 1);
    if (verdict->trouble)
        return first ? arena_format(arena, "%s; so far, %s", verdict->trouble, first) : verdict->trouble;
    return first ? first : "no fault on any network that jobs would use";
}

/* NULL where every link that counts has a result. */
static const char *describe_unmeasured(struct arena *arena, const struct examination *examination)
{
    for (size_t i = 0; i < examination->lane_count; i++) {
        const struct lane *lane = &examination->lanes[i];
        size_t count = 0;

        for (const struct link *link = lane->links; link < lane->links + lane->link_count; link++)
            count += link->from != link->to && link->best.result == READING_UNTESTED;
        if (lane->matters && count > 0)
            return arena_format(arena, "%zu links of %s could not be measured", count, lane->name);
    }
    return NULL;
}

void reach_verdict(struct arena *arena, struct verdict *verdict, const struct casualties *casualties)
{
    add_casualties(arena, verdict, casualties);
    for (size_t i = 0; i < verdict->examination->suspects.count; i++)
        add_suspect(arena, verdict, &verdict->examination->suspects.items[i]);
    add_findings(arena, verdict);
    if (casualties->has_unknown && !verdict->trouble)
        verdict->trouble = "some tasks never joined";
    if (!verdict->trouble && verdict->culprit_count == 0)
        verdict->trouble = describe_unmeasured(arena, verdict->examination);
    verdict->exclude = nodes_to_exclude(arena, verdict);
    verdict->coverage = describe_coverage(arena, verdict);
    verdict->summary = summarise(arena, verdict);
}
