/* Combines the launches: a node that fails with several partners, which work without it, is a suspect. */
#include "launcher/stats/stats.h"

#include <stdlib.h>
#include <string.h>

/* Without `log = all`, no line shows that a partner works, and so it takes more of them. */
enum { WORKING_PARTNERS = 2, UNPROVEN_PARTNERS = 3 };

static struct failed_node *partner_of(const struct failed_node *node, size_t index)
{
    return node->pairs[index]->nodes[node->pairs[index]->nodes[0] == node];
}

static void link_partners(struct stats *stats)
{
    for (size_t i = 0; i < stats->pairs.count; i++) {
        struct failed_pair *pair = stats->pairs.records[i];

        for (size_t end = 0; end < COUNT_OF(pair->nodes); end++)
            *ARENA_PUSH(&stats->arena, pair->nodes[end]->pairs, pair->nodes[end]->pair_count) = pair;
    }
    for (size_t i = 0; i < stats->nodes.count; i++) {
        struct failed_node *node = stats->nodes.records[i];
        const struct passed_node *passed = table_find(&stats->passed, node->name);

        node->passed = passed ? passed->launches : 0;
        node->open_pairs = node->pair_count;
    }
    for (size_t i = 0; i < stats->nodes.count; i++) {
        const struct failed_node *node = stats->nodes.records[i];

        for (size_t j = 0; node->passed > 0 && j < node->pair_count; j++)
            partner_of(node, j)->open_pairs_with_working++;
    }
}

static void name_suspect(struct stats *stats, struct failed_node *node, bool is_confirmed)
{
    node->is_suspect = true;
    node->is_confirmed = is_confirmed;
    *ARENA_PUSH(&stats->arena, stats->suspects, stats->suspect_count) = node;
    for (size_t i = 0; i < node->pair_count; i++) {
        partner_of(node, i)->open_pairs--;
        partner_of(node, i)->open_pairs_with_working -= node->passed > 0;
    }
}

/* No launch passed between its first and its last failure, and most of those that failed did not use it. */
static bool failed_in_an_outage(const struct failed_node *node)
{
    return node->last.passed == node->first.passed &&
           node->last.failed - node->first.failed >= 2 * node->failures.launches;
}

/* A partner counts only if it has at most half as many failing partners itself. */
static void judge_by_partners(struct stats *stats, struct failed_node *node)
{
    size_t working = 0, unproven = 0;

    for (size_t i = 0; i < node->pair_count; i++) {
        const struct failed_node *partner = partner_of(node, i);

        if (partner->is_suspect)
            continue;
        if (partner->passed > 0)
            working += 2 * partner->open_pairs_with_working <= node->open_pairs;
        else
            unproven += !node->pairs[i]->logs_all && 2 * partner->open_pairs <= node->open_pairs;
    }
    if ((working >= WORKING_PARTNERS || working + unproven >= UNPROVEN_PARTNERS) && !failed_in_an_outage(node))
        name_suspect(stats, node, working >= WORKING_PARTNERS);
}

static int more_first(uint64_t a, uint64_t b, const char *a_name, const char *b_name)
{
    return a != b ? (a < b) - (a > b) : strverscmp(a_name, b_name);
}

static int by_partners(const void *left, const void *right)
{
    const struct failed_node *a = *(void *const *)left, *b = *(void *const *)right;

    return more_first(a->open_pairs, b->open_pairs, a->name, b->name);
}

static int nodes_by_launches(const void *left, const void *right)
{
    const struct failed_node *a = *(struct failed_node *const *)left, *b = *(struct failed_node *const *)right;

    return more_first(a->failures.launches, b->failures.launches, a->name, b->name);
}

static int pairs_by_launches(const void *left, const void *right)
{
    const struct failed_pair *a = *(struct failed_pair *const *)left, *b = *(struct failed_pair *const *)right;

    return more_first(a->failures.launches, b->failures.launches, a->name, b->name);
}

void find_suspects_in_log(struct stats *stats)
{
    void **others = ARENA_NEW(&stats->arena, void *, stats->nodes.count);
    size_t other_count = 0;

    link_partners(stats);
    for (size_t i = 0; i < stats->nodes.count; i++) {
        struct failed_node *node = stats->nodes.records[i];

        if (node->blamed > 0)
            name_suspect(stats, node, true);
        else
            others[other_count++] = node;
    }
    qsort(others, other_count, sizeof *others, by_partners);
    for (size_t i = 0; i < other_count; i++)
        judge_by_partners(stats, others[i]);
    for (size_t i = 0; i < stats->pairs.count; i++) {
        struct failed_pair *pair = stats->pairs.records[i];

        if (!pair->nodes[0]->is_suspect && !pair->nodes[1]->is_suspect)
            *ARENA_PUSH(&stats->arena, stats->unexplained, stats->unexplained_count) = pair;
    }
    if (stats->suspects)
        qsort(stats->suspects, stats->suspect_count, sizeof(struct failed_node *), nodes_by_launches);
    if (stats->unexplained)
        qsort(stats->unexplained, stats->unexplained_count, sizeof(struct failed_pair *), pairs_by_launches);
}

struct strings partner_names(struct arena *arena, const struct failed_node *node)
{
    struct strings names = {0};

    for (size_t i = 0; i < node->pair_count; i++)
        strings_add(arena, &names, partner_of(node, i)->name);
    return names;
}
