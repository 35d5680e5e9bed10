/* Describes the ranks, with one line for all that do the same. */
#include "core/diagnose/evidence.h"

#include <stdlib.h>

struct group {
    const char *text;
    const struct rank *first;
    uint32_t *ranks;
    size_t count;
    struct strings nodes;
};

static const char *state_text(const struct rank *rank)
{
    static const char *const work[] = {"working", "reading or writing", "running a child process", "allocating memory"};
    static const char *const others[ACTIVITIES] = {[COMMUNICATING] = "communicating",
                                                   [COMPUTING] = "running",
                                                   [SLEEPING] = "sleeping",
                                                   [BLOCKED] = "blocked in the kernel (state D)",
                                                   [STOPPED] = "stopped"};

    return rank->activity == WORKING ? work[rank->sample->work % COUNT_OF(work)] : others[rank->activity];
}

/* Only a suspect's line has figures, since they would split every group. */
static const char *activity_text(struct arena *arena, const struct rank *rank)
{
    const struct rank_sample *sample = rank->sample;
    const struct stack_sample *stack = &sample->stack;
    struct text text = text_new(arena);

    if (is_waiting(rank) && stack->call) {
        text_add(&text, "waiting in %s%s%s", stack->call, is_empty(stack->frames) ? "" : " < ",
                 is_empty(stack->frames) ? "" : stack->frames);
    } else if (is_waiting(rank)) {
        text_add(&text, "%s, as in a wait for other ranks", sample->state == 'S' ? "sleeping" : "polling");
    } else if (rank->activity == COMMUNICATING && rank->is_suspect) {
        text_add(&text, "%u%% CPU", sample->cpu_percent);
    } else {
        text_add(&text, "%s", state_text(rank));
        if (rank->is_suspect)
            text_add(&text, ", %u%% CPU, no I/O", sample->cpu_percent);
    }
    if (is_waiting(rank) || (rank->activity == COMMUNICATING && !rank->is_suspect))
        return text.string;
    if (!is_empty(stack->frames) && rank->activity != WORKING)
        text_add(&text, "; in %s", stack->frames);
    else if (*sample->wchan && rank->activity != WORKING)
        text_add(&text, "; in the kernel's %s", sample->wchan);
    return text.string;
}

/* Suspects come first, and then the smaller groups, as the likelier cause. */
static int compare_groups(const void *left, const void *right)
{
    const struct group *a = left, *b = right;

    if (a->first->is_suspect != b->first->is_suspect)
        return a->first->is_suspect ? -1 : 1;
    if (a->count != b->count)
        return a->count < b->count ? -1 : 1;
    return (a->first > b->first) - (a->first < b->first);
}

static void add_group(struct evidence *evidence, const struct group *group)
{
    struct arena *arena = evidence->arena;
    const struct rank_sample *sample = group->first->sample;
    const char *name = ranks_text(arena, group->ranks, group->count);

    if (!group->first->is_suspect && group->nodes.count <= FEW_NODES && 2 * group->count <= evidence->rank_count)
        name = arena_format(arena, "%s on %s", name, hostlist_brief(arena, &group->nodes));
    if (group->count == 1 && (group->first->is_suspect || !is_waiting(group->first)))
        name = arena_format(arena, "%s (pid %u)", name, sample->pid);
    add_fact(evidence, FACT(RANK_GROUP, .name = name, .found = group->text));
    if (sample->stack.python && (group->first->is_suspect || group->count == 1))
        add_fact(evidence, FACT(RANK_GROUP, .name = "  Python", .found = sample->stack.python));
}

static void add_what_is_missing(struct evidence *evidence)
{
    struct arena *arena = evidence->arena;
    struct strings silent = {0};
    const char *cause = NULL;
    size_t count = 0;

    for (size_t i = 0; i < evidence->rank_count; i++) {
        const char *missing = evidence->ranks[i].sample->stack.missing;

        count += missing != NULL;
        cause = cause ? cause : missing;
    }
    if (cause)
        add_fact(evidence, FACT(RANK_GROUP, .name = arena_format(arena, "no stack for %s", count_text(arena, count)),
                                .found = cause));
    for (size_t i = 0; i < evidence->step->node_count; i++)
        if (evidence->step->nodes[i].is_silent)
            strings_add(arena, &silent, evidence->step->nodes[i].name);
    if (silent.count > 0)
        add_fact(evidence, FACT(RANK_GROUP, .name = hostlist_brief(arena, &silent), .found = "sent no samples"));
}

void describe_ranks(struct evidence *evidence)
{
    enum { MOST_GROUPS = 64, MOST_LINES = 6 };
    struct arena *arena = evidence->arena;
    struct group *groups = ARENA_NEW(arena, struct group, MOST_GROUPS);
    size_t count = 0, shown = 0;

    EACH_RANK (rank, evidence) {
        struct arena scratch = {0};
        const char *text = activity_text(&scratch, rank);
        struct group *group = groups;

        while (group < groups + count && !(streq(group->text, text) && group->first->is_suspect == rank->is_suspect))
            group++;
        if (group == groups + count && count < MOST_GROUPS)
            groups[count++] = (struct group){arena_copy(arena, text), rank};
        arena_free(&scratch);
        if (group == groups + MOST_GROUPS)
            continue;
        *ARENA_PUSH(arena, group->ranks, group->count) = rank->sample->rank;
        if (group->nodes.count <= FEW_NODES && !strings_have(&group->nodes, rank->node->name))
            strings_add(arena, &group->nodes, rank->node->name);
    }
    qsort(groups, count, sizeof *groups, compare_groups);
    /* The largest group always has a line. */
    for (size_t i = 0; i < count; i++) {
        if (i + 1 < MOST_LINES || i + 1 == count) {
            add_group(evidence, &groups[i]);
            shown += groups[i].count;
        }
    }
    if (shown < evidence->rank_count)
        add_fact(evidence,
                 FACT(RANK_GROUP, .name = count_text(arena, evidence->rank_count - shown), .found = "in other places"));
    add_what_is_missing(evidence);
}
