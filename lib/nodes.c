/* The node of a rank that never spoke for itself. */
#include "lib/library.h"

#include "core/base/string.h"

#include <stdio.h>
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

/* Counts `index` down through "[01-04,07]". True where it ends inside. */
static bool name_in_ranges(const char *stem, const char *ranges, long *index, char *name, size_t size)
{
    const char *close = strchr(ranges, ']');

    for (char *at = (char *)ranges; close && at < close;) {
        const char *digits = at + 1;
        const long low = strtol(digits, &at, 10);
        const int width = (int)(at - digits);
        const long high = *at == '-' ? strtol(at + 1, &at, 10) : low;

        if (*index <= high - low) {
            snprintf(name, size, "%.*s%0*ld%.*s", (int)(ranges - stem), stem, width, low + *index,
                     (int)strcspn(close + 1, ",["), close + 1);
            return true;
        }
        *index -= high - low + 1;
    }
    return false;
}

/* Not core's host lists, which end the process when memory runs out. */
static void name_in_list(const char *list, long index, char *name, size_t size)
{
    while (list && *list && index >= 0) {
        const char *end = list + strcspn(list, ",[");

        if (*end == '[' && name_in_ranges(list, end, &index, name, size))
            return;
        if (*end != '[' && index-- == 0)
            snprintf(name, size, "%.*s", (int)(end - list), list);
        end += *end == '[' ? strcspn(end, "]") : 0;
        end += strcspn(end, ",");
        list = end + (*end == ',');
    }
}

void node_of_rank(const commtune_courier *courier, int rank, char *name, size_t size)
{
    const int job_rank = courier->job_rank ? courier->job_rank(courier->context, rank) : rank;
    const char *distribution = getenv("SLURM_DISTRIBUTION");

    *name = '\0';
    if (job_rank < 0 || pmix_node_of(job_rank, name, size))
        return;
    if (!getenv("OMPI_COMM_WORLD_RANK") && (!distribution || starts_with(distribution, "block")))
        name_in_list(getenv("SLURM_STEP_NODELIST"), node_index_of(getenv("SLURM_STEP_TASKS_PER_NODE"), job_rank), name,
                     size);
}
