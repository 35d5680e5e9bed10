#include "launcher/check/partners.h"

#include "core/slurm/conf.h"

#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* With one bad partner, two are left to pass with each other. */
enum { MAX_PARTNERS = 3 };

/* One line of sinfo. A node has one for each of its partitions. */
struct listed_node {
    const char *name, *state, *partition, *hardware;
    size_t distance; /* from the tested node */
};

struct listed_nodes {
    struct listed_node *items;
    size_t count;
};

static const char *user_option(const struct step_options *step, const char *name)
{
    return srun_option(step->options.items, step->options.count, name);
}

static bool list_nodes(struct arena *arena, struct listed_nodes *nodes, struct error *error)
{
    const struct command sinfo =
        COMMAND_QUERY(arena, "sinfo", "--noheader", "--Node", "--all", "--format=%N|%T|%R|%c %G %f");
    char *rest = arena_copy(arena, sinfo.output);

    if (sinfo.status < 0)
        return FAIL(error, "sinfo did not start or did not answer");
    if (sinfo.status > 0)
        return FAIL(error, "sinfo failed with status %d: %.300s", sinfo.status, trim(rest));
    while (rest) {
        char *line = strsep(&rest, "\n");
        const char *name = strsep(&line, "|"), *state = strsep(&line, "|"), *partition = strsep(&line, "|");

        if (line)
            *ARENA_PUSH(arena, nodes->items, nodes->count) = (struct listed_node){name, state, partition, line};
    }
    return true;
}

static int compare_distances(const void *left, const void *right)
{
    const struct listed_node *a = left, *b = right;

    return a->distance != b->distance ? (a->distance > b->distance) - (a->distance < b->distance)
                                      : strcmp(a->name, b->name);
}

/* The node is compared with its partners, so those with the same hardware come first, and among them its neighbours. */
static struct strings idle_nodes_near(struct arena *arena, const struct listed_nodes *all, size_t own)
{
    const struct listed_node *node = &all->items[own];
    struct listed_nodes idle = {0};
    struct strings names = {0};

    for (size_t i = 0; i < all->count; i++) {
        struct listed_node other = all->items[i];

        other.distance = LARGER(i, own) - SMALLER(i, own) + (streq(other.hardware, node->hardware) ? 0 : all->count);
        if (i != own && streq(other.state, "idle") && streq(other.partition, node->partition))
            *ARENA_PUSH(arena, idle.items, idle.count) = other;
    }
    if (idle.count > 0)
        qsort(idle.items, idle.count, sizeof *idle.items, compare_distances);
    for (size_t i = 0; i < idle.count; i++)
        strings_add(arena, &names, idle.items[i].name);
    return names;
}

static bool is_slurm_administrator(void)
{
    const struct passwd *user = getpwuid(getuid());

    return getuid() == 0 || (user && streq(user->pw_name, slurm_conf_get("slurm.conf", "SlurmUser").text));
}

static bool is_out_of_service(const char *state)
{
    static const char *const states[] = {"drain", "down", "fail", "inval", "future"};

    return starts_with_any(state, states, COUNT_OF(states));
}

static bool find_idle_partners(struct arena *arena, const struct step_options *step, struct partners *partners,
                               struct error *error)
{
    const char *partitions = user_option(step, "--partition");
    struct listed_nodes all = {0};
    const struct listed_node *own = NULL;

    if (!list_nodes(arena, &all, error))
        return false;
    for (size_t i = 0; i < all.count && partners->candidates.count < MAX_PARTNERS; i++) {
        if (!streq(all.items[i].name, partners->node) ||
            (partitions && !list_has(partitions, ",", all.items[i].partition)))
            continue;
        const struct strings idle = idle_nodes_near(arena, &all, i);

        if (!own || idle.count > partners->candidates.count) {
            own = &all.items[i];
            partners->candidates = idle;
        }
    }
    partners->is_usage_error = !own;
    if (!own)
        return FAIL(error, "sinfo lists no node named '%.100s'%s%.100s", partners->node,
                    partitions ? " in partition " : "", partitions ? partitions : "");
    partners->partition = partitions ? NULL : own->partition;
    partners->skips_allocation = is_slurm_administrator();
    return partners->skips_allocation || !is_out_of_service(own->state) ||
           FAIL(error, "%s is %s, so only root or SlurmUser can test it", own->name, own->state);
}

/* Leaves `nodes` alone where there is no list. */
static bool read_node_list(struct arena *arena, const char *list, struct strings *nodes, struct error *error)
{
    if (!list)
        return true;
    *nodes = (struct strings){0};
    return hostlist_expand(arena, list, nodes, error);
}

bool find_partners(struct arena *arena, const struct step_options *step, struct partners *partners, struct error *error)
{
    const bool in_job = getenv("SLURM_JOB_ID") != NULL;
    struct strings excluded = {0};

    if (!in_job && !find_idle_partners(arena, step, partners, error))
        return false;
    partners->is_usage_error = true;
    if (in_job && !(read_node_list(arena, getenv("SLURM_JOB_NODELIST"), &partners->candidates, error) &&
                    strings_have(&partners->candidates, partners->node)))
        return FAIL(error, "'%.100s' is not a node of this job; run the check outside the job", partners->node);
    if (!read_node_list(arena, user_option(step, "--nodelist"), &partners->candidates, error) ||
        !read_node_list(arena, user_option(step, "--exclude"), &excluded, error))
        return false;
    strings_add(arena, &excluded, partners->node);
    drop_partners(partners, &excluded);
    partners->is_usage_error = false;
    return true;
}

void drop_partners(struct partners *partners, const struct strings *nodes)
{
    struct strings *candidates = &partners->candidates;
    const size_t before = candidates->count;

    candidates->count = 0;
    for (size_t i = 0; i < before; i++)
        if (!strings_have(nodes, candidates->items[i]))
            candidates->items[candidates->count++] = candidates->items[i];
}

/* srun refuses --exclude with --no-allocate. The candidates already leave those nodes out. */
static struct arguments without_exclude(struct arena *arena, const struct arguments *options)
{
    struct arguments kept = {0};

    for (size_t i = 0, count = 0; i < options->count; i += count) {
        count = SMALLER(srun_count_values(options->items[i]) > 0 ? 2U : 1U, options->count - i);
        if (!srun_option(&options->items[i], count, "--exclude"))
            arguments_add_all(arena, &kept, &options->items[i], count);
    }
    return kept;
}

struct step_options partner_options(struct arena *arena, const struct step_options *step,
                                    const struct partners *partners)
{
    struct step_options all = {without_exclude(arena, &step->options), step->tunes};
    struct strings nodes = {0};

    strings_add(arena, &nodes, partners->node);
    for (size_t i = 0; i < partners->candidates.count && nodes.count <= MAX_PARTNERS; i++)
        if (!strings_have(&nodes, partners->candidates.items[i]))
            strings_add(arena, &nodes, partners->candidates.items[i]);
    ARGUMENTS_ADD(arena, &all.options, arena_format(arena, "--nodelist=%s", hostlist_compress(arena, &nodes)),
                  arena_format(arena, "--nodes=%zu", nodes.count), arena_format(arena, "--ntasks=%zu", nodes.count),
                  "--ntasks-per-node=1");
    if (partners->partition)
        arguments_add(arena, &all.options, arena_format(arena, "--partition=%s", partners->partition));
    if (!user_option(step, "--verbose"))
        arguments_add(arena, &all.options, "--quiet");
    if (partners->skips_allocation)
        arguments_add(arena, &all.options, "--no-allocate");
    else if (!user_option(step, "--immediate"))
        arguments_add(arena, &all.options, "--immediate=20");
    return all;
}
