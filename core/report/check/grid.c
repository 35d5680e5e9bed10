#include "core/report/check/check.h"

#include "core/runtime/text.h"

struct grid draw_grid(struct arena *arena, const struct check *check, const struct tested_network *network,
                      size_t longest_side)
{
    const size_t count = check->step->node_count, block = (count + longest_side - 1) / longest_side;
    struct grid grid = {.side = (count + block - 1) / block, .block = block};

    grid.cells = ARENA_NEW(arena, struct cell, grid.side * grid.side);
    for (const struct link *link = network->links; link < network->links + network->link_count; link++) {
        const enum link_status status = judge_link(check, network, link);
        struct cell *cell = &grid.cells[link->from / block * grid.side + link->to / block];

        if (status > cell->status ||
            (cell->worst && status == cell->status && link->best.kbps < cell->worst->best.kbps))
            *cell = (struct cell){status, link};
    }
    return grid;
}

const char *grid_label(struct arena *arena, const struct step *step, const struct grid *grid, size_t index)
{
    return printable(arena, step->nodes[index * grid->block].inventory.name);
}

const char *cell_number(struct arena *arena, const struct cell *cell)
{
    const uint32_t kbps = cell->worst->best.kbps;

    return arena_format(arena, "%.*f", kbps < 9995000 ? 2 : kbps < 99950000, kbps / 1e6);
}

const char *describe_suspect(struct arena *arena, const struct suspect *suspect)
{
    return arena_format(arena, "%s%s%s", suspect->headline,
                        suspect->is_used ? "" : ", on a network that jobs would not use",
                        suspect->confirmed ? "" : " (not confirmed)");
}

const char *describe_network(struct arena *arena, const struct tested_network *network)
{
    struct text text = text_new(arena);

    text_add(&text, "%s, ", network->ip ? network->ip->subnet : "RDMA");
    if (network->typical.result == MEASUREMENT_TAKEN)
        text_add(&text, "typically %s with a round trip of %s", rate_in_words(arena, network->typical.kbps),
                 trip_in_words(arena, network->typical.round_trip_ns));
    else
        text_add(&text, "not measured");
    /* With every link alike there is no culprit, but the reader should see it. */
    if (network->typical.result == MEASUREMENT_TAKEN && network->typical.kbps / 1000 < network->declared_mbps / 10)
        text_add(&text, ", far below its declared %u Mb/s", network->declared_mbps);
    text_add(&text, "%s", network->is_used ? "" : "; jobs would not use it");
    return text.string;
}

const char *all_nodes(struct arena *arena, const struct step *step)
{
    struct strings nodes = {0};

    for (size_t i = 0; i < step->node_count; i++)
        strings_add(arena, &nodes, step->nodes[i].inventory.name);
    return arena_format(arena, "%zu node%s%s%s", nodes.count, nodes.count == 1 ? "" : "s", nodes.count ? ", " : "",
                        hostlist_brief(arena, &nodes));
}
