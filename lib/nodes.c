/* Finds the node of a rank that never connected. */
#include "lib/library.h"

#include "core/util/hostlist.h"

#include <stdlib.h>
#include <string.h>

/* Walks "8(x3),4" as Slurm's default, block distribution does. */
static long node_index_of(const char *counts, long rank)
{
    long index = 0;

    for (char *at = (char *)counts; at && *at; at += strspn(at, "),")) {
        const long tasks = strtol(at, &at, 10);
        const long nodes = starts_with(at, "(x") ? strtol(at + 2, &at, 10) : 1;

        if (tasks <= 0 || nodes <= 0)
            break;
        if (rank / tasks < nodes)
            return index + rank / tasks;
        rank -= tasks * nodes;
        index += nodes;
    }
    return -1;
}

struct search {
    long index;
    char *name;
    size_t size;
};

static bool copy_nth_name(void *context, const char *name)
{
    struct search *search = context;

    if (search->index == 0)
        string_copy(search->name, search->size, name);
    return search->index-- > 0;
}

void node_of_rank(const commtune_bootstrap_transport *transport, int rank, char *name, size_t size)
{
    const int job_rank = transport->job_rank ? transport->job_rank(transport->context, rank) : rank;
    const char *distribution = getenv("SLURM_DISTRIBUTION");

    *name = '\0';
    if (job_rank < 0 || pmix_node_of(job_rank, name, size))
        return;
    if (!getenv("OMPI_COMM_WORLD_RANK") && (!distribution || starts_with(distribution, "block")))
        hostlist_each(getenv("SLURM_STEP_NODELIST"), copy_nth_name,
                      &(struct search){node_index_of(getenv("SLURM_STEP_TASKS_PER_NODE"), job_rank), name, size});
}
