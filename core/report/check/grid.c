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
