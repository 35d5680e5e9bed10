/* From bad links to the faults behind them. The good links split the nodes into parts, and the largest is healthy. */
#include "core/examine/examination.h"

#include <stdlib.h>

bool is_far_slower(const struct reading *reading, const struct reading *than, uint32_t percent)
{
    enum { TRIP_FACTOR = 10, TRIP_SLACK_NS = 1000000 };

    return 100 * (uint64_t)reading->kbps < percent * (uint64_t)than->kbps ||
           reading->round_trip_ns > TRIP_FACTOR * (uint64_t)than->round_trip_ns + TRIP_SLACK_NS;
}

enum standing_of_link judge_link(const struct examination *examination, const struct lane *lane,
                                 const struct link *link)
{
    const struct reading standard = {.kbps = lane->standard_kbps, .round_trip_ns = lane->typical.round_trip_ns};
    const uint32_t percent = link->best.cpu_bound ? BUSY_SLOW_PERCENT : SLOW_PERCENT;

    if (link->best.result == READING_TAKEN)
        return !link->acquitted && is_far_slower(&link->best, &standard, percent) ? LINK_SLOW : LINK_GOOD;
    /* A node that was lost has taken its links with it. */
    return link->best.result == READING_FAILED && !link_is_lost(examination, link) ? LINK_DEAD : LINK_UNKNOWN;
}

bool link_is_bad(const struct examination *examination, const struct lane *lane, const struct link *link)
{
    return judge_link(examination, lane, link) >= LINK_SLOW && !link_is_lost(examination, link);
}

struct search {
    struct arena *arena;
    const struct examination *examination;
    const struct lane *lane;
    size_t count;
    uint32_t *parts, *sizes;    /* by node: its part's first node; and, for that one, the part's size */
    uint32_t *bad, *known;      /* by node: its partners */
    struct suspect **explained; /* by node */
    struct suspect **found;
    size_t found_count;
};

static struct link *way_back(const struct search *search, const struct link *link)
{
    return &search->lane->links[(size_t)(link - search->lane->links) - link->from + link->to];
}

static uint32_t part_of(const struct search *search, uint32_t node)
{
    while (search->parts[node] != node)
        node = search->parts[node] = search->parts[search->parts[node]];
    return node;
}

/* Returns the largest part. Of two equal ones, that is the one with the first node. */
static uint32_t find_parts(const struct search *search)
{
    const struct lane *lane = search->lane;
    uint32_t largest = 0;

    for (uint32_t node = 0; node < search->count; node++)
        search->parts[node] = node;
    for (const struct link *link = lane->links; link < lane->links + lane->link_count; link++) {
        const struct link *back = way_back(search, link);
        const uint32_t a = part_of(search, link->from), b = part_of(search, link->to);

        if (link_is_bad(search->examination, lane, link) || link_is_bad(search->examination, lane, back))
            search->bad[link->from]++;
        else if (judge_link(search->examination, lane, link) == LINK_GOOD &&
                 judge_link(search->examination, lane, back) == LINK_GOOD)
            search->parts[LARGER(a, b)] = SMALLER(a, b);
        else
            continue;
        search->known[link->from]++;
    }
    for (uint32_t node = 0; node < search->count; node++)
        search->sizes[part_of(search, node)]++;
    for (uint32_t node = 0; node < search->count; node++)
        if (search->sizes[node] > search->sizes[largest])
            largest = node;
    return largest;
}

static struct suspect *new_suspect(struct search *search, enum suspect_kind kind)
{
    struct suspect *suspect = ARENA_NEW(search->arena, struct suspect, 1);

    *suspect = (struct suspect){kind, search->lane};
    return *ARENA_PUSH(search->arena, search->found, search->found_count) = suspect;
}

static void add_node(const struct search *search, struct suspect *suspect, uint32_t node)
{
    *ARENA_PUSH(search->arena, suspect->nodes, suspect->node_count) = node;
}

static void blame_nodes(struct search *search, uint32_t largest)
{
    enum { FEWEST_PARTNERS = 2 };

    for (uint32_t node = 0; search->sizes[largest] > 1 && node < search->count; node++) {
        const uint32_t part = part_of(search, node), bad = search->bad[node];
        const bool in_small_part = part != largest && search->sizes[part] > 1;

        /* A part's first node comes first, and speaks for it. */
        if (in_small_part && node != part)
            search->explained[node] = search->explained[part];
        else if (in_small_part && bad > 0)
            search->explained[node] = new_suspect(search, SUSPECT_SPLIT);
        else if (bad >= FEWEST_PARTNERS &&
                 (part != largest || (bad > FEWEST_PARTNERS && 3 * bad >= 2 * search->known[node])))
            search->explained[node] = new_suspect(search, SUSPECT_NODE);
        if (search->explained[node])
            add_node(search, search->explained[node], node);
    }
}

static void add_if_bad(const struct search *search, struct suspect *suspect, struct link *link)
{
    if (link_is_bad(search->examination, search->lane, link))
        *ARENA_PUSH(search->arena, suspect->links, suspect->link_count) = link;
}

/* Only a good partner tells anything about a suspect. */
static void assign_links(struct search *search)
{
    const struct lane *lane = search->lane;

    for (struct link *link = lane->links; link < lane->links + lane->link_count; link++) {
        struct suspect *from = search->explained[link->from], *to = search->explained[link->to];
        struct link *back = way_back(search, link);

        if (link->from >= link->to || (from && to && from != to) ||
            !(link_is_bad(search->examination, lane, link) || link_is_bad(search->examination, lane, back)))
            continue;
        struct suspect *suspect = from ? from : to;
        if (from == to) {
            suspect = new_suspect(search, SUSPECT_LINK);
            add_node(search, suspect, link->from);
            add_node(search, suspect, link->to);
        }
        add_if_bad(search, suspect, link);
        add_if_bad(search, suspect, back);
    }
}

static int compare_suspects(const void *left, const void *right)
{
    const struct suspect *a = left, *b = right;
    const uint32_t first = a->links[0]->best.kbps, second = b->links[0]->best.kbps;

    if ((a->kind == SUSPECT_LINK) != (b->kind == SUSPECT_LINK))
        return a->kind == SUSPECT_LINK ? 1 : -1;
    return a->kind == SUSPECT_LINK && first != second ? (first > second) - (first < second)
                                                      : (a->nodes[0] > b->nodes[0]) - (a->nodes[0] < b->nodes[0]);
}

struct suspects find_suspects(struct arena *arena, const struct examination *examination, const struct lane *lane)
{
    const size_t count = examination->step->node_count;
    struct search search = {arena,
                            examination,
                            lane,
                            count,
                            ARENA_NEW(arena, uint32_t, count),
                            ARENA_NEW(arena, uint32_t, count),
                            ARENA_NEW(arena, uint32_t, count),
                            ARENA_NEW(arena, uint32_t, count),
                            ARENA_NEW(arena, struct suspect *, count)};
    struct suspects suspects = {0};

    blame_nodes(&search, find_parts(&search));
    assign_links(&search);
    for (size_t i = 0; i < search.found_count; i++) {
        struct suspect *suspect = search.found[i];

        for (size_t j = 0; j < suspect->link_count; j++)
            suspect->confirmed |= suspect->links[j]->convicted;
        if (suspect->link_count > 0)
            *ARENA_PUSH(arena, suspects.items, suspects.count) = *suspect;
    }
    if (suspects.count > 0)
        qsort(suspects.items, suspects.count, sizeof *suspects.items, compare_suspects);
    return suspects;
}
