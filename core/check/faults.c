/* From bad links to the faults behind them. The good links split the nodes into parts, and the largest is healthy. */
#include "core/check/check.h"

#include <stdlib.h>

bool link_is_bad(const struct check *check, const struct tested_network *network, const struct link *link)
{
    return judge_link(check, network, link) >= LINK_SLOW && !link_is_lost(check, link);
}

struct search {
    struct arena *arena;
    const struct check *check;
    const struct tested_network *network;
    size_t count;
    uint32_t *parts, *sizes;       /* by node: its part's first node; and, for that one, the part's size */
    uint32_t *bad, *known;         /* by node: its partners */
    struct link_fault **explained; /* by node */
    struct link_fault **found;
    size_t found_count;
};

static struct link *reverse_link(const struct search *search, const struct link *link)
{
    return &search->network->links[(size_t)(link - search->network->links) - link->from + link->to];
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
    const struct tested_network *network = search->network;
    uint32_t largest = 0;

    for (uint32_t node = 0; node < search->count; node++)
        search->parts[node] = node;
    for (const struct link *link = network->links; link < network->links + network->link_count; link++) {
        const struct link *back = reverse_link(search, link);
        const uint32_t a = part_of(search, link->from), b = part_of(search, link->to);

        if (link_is_bad(search->check, network, link) || link_is_bad(search->check, network, back))
            search->bad[link->from]++;
        else if (judge_link(search->check, network, link) == LINK_GOOD &&
                 judge_link(search->check, network, back) == LINK_GOOD)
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

static struct link_fault *new_link_fault(struct search *search, enum link_fault_kind kind)
{
    struct link_fault *fault = ARENA_NEW(search->arena, struct link_fault, 1);

    *fault = (struct link_fault){kind, search->network};
    return *ARENA_PUSH(search->arena, search->found, search->found_count) = fault;
}

static void add_node(const struct search *search, struct link_fault *fault, uint32_t node)
{
    *ARENA_PUSH(search->arena, fault->nodes, fault->node_count) = node;
}

static void blame_nodes(struct search *search, uint32_t largest)
{
    enum { FEWEST_PARTNERS = 2 };

    for (uint32_t node = 0; search->sizes[largest] > 1 && node < search->count; node++) {
        const uint32_t part = part_of(search, node), bad = search->bad[node];
        const bool in_small_part = part != largest && search->sizes[part] > 1;

        /* A part's first node comes first, and gets the part's fault. */
        if (in_small_part && node != part)
            search->explained[node] = search->explained[part];
        else if (in_small_part && bad > 0)
            search->explained[node] = new_link_fault(search, LINK_FAULT_SPLIT);
        else if (bad >= FEWEST_PARTNERS &&
                 (part != largest || (bad > FEWEST_PARTNERS && 3 * bad >= 2 * search->known[node])))
            search->explained[node] = new_link_fault(search, LINK_FAULT_NODE);
        if (search->explained[node])
            add_node(search, search->explained[node], node);
    }
}

static void add_if_bad(const struct search *search, struct link_fault *fault, struct link *link)
{
    if (link_is_bad(search->check, search->network, link))
        *ARENA_PUSH(search->arena, fault->links, fault->link_count) = link;
}

/* Only a good partner tells anything about a suspect. */
static void assign_links(struct search *search)
{
    const struct tested_network *network = search->network;

    for (struct link *link = network->links; link < network->links + network->link_count; link++) {
        struct link_fault *from = search->explained[link->from], *to = search->explained[link->to];
        struct link *back = reverse_link(search, link);

        if (link->from >= link->to || (from && to && from != to) ||
            !(link_is_bad(search->check, network, link) || link_is_bad(search->check, network, back)))
            continue;
        struct link_fault *fault = from ? from : to;
        if (from == to) {
            fault = new_link_fault(search, LINK_FAULT_LINK);
            add_node(search, fault, link->from);
            add_node(search, fault, link->to);
        }
        add_if_bad(search, fault, link);
        add_if_bad(search, fault, back);
    }
}

static int compare_link_faults(const void *left, const void *right)
{
    const struct link_fault *a = left, *b = right;
    const uint32_t first = a->links[0]->best.kbps, second = b->links[0]->best.kbps;

    if ((a->kind == LINK_FAULT_LINK) != (b->kind == LINK_FAULT_LINK))
        return a->kind == LINK_FAULT_LINK ? 1 : -1;
    return a->kind == LINK_FAULT_LINK && first != second ? (first > second) - (first < second)
                                                         : (a->nodes[0] > b->nodes[0]) - (a->nodes[0] < b->nodes[0]);
}

struct link_faults find_link_faults(struct arena *arena, const struct check *check,
                                    const struct tested_network *network)
{
    const size_t count = check->step->node_count;
    struct search search = {arena,
                            check,
                            network,
                            count,
                            ARENA_NEW(arena, uint32_t, count),
                            ARENA_NEW(arena, uint32_t, count),
                            ARENA_NEW(arena, uint32_t, count),
                            ARENA_NEW(arena, uint32_t, count),
                            ARENA_NEW(arena, struct link_fault *, count)};
    struct link_faults link_faults = {0};

    const uint32_t largest = find_parts(&search);

    blame_nodes(&search, largest);
    assign_links(&search);
    for (size_t i = 0; i < search.found_count; i++) {
        struct link_fault *fault = search.found[i];

        fault->others_pass = search.sizes[largest] > 1;
        for (size_t j = 0; j < fault->link_count; j++)
            fault->confirmed |= fault->links[j]->confirmed_bad;
        if (fault->link_count > 0)
            *ARENA_PUSH(arena, link_faults.items, link_faults.count) = *fault;
    }
    if (link_faults.count > 0)
        qsort(link_faults.items, link_faults.count, sizeof *link_faults.items, compare_link_faults);
    return link_faults;
}
