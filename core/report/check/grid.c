#include "core/report/check/check.h"

#include "core/base/text.h"

struct grid draw_grid(struct arena *arena, const struct examination *examination, const struct lane *lane,
                      size_t longest_side)
{
    const size_t count = examination->step->node_count, block = (count + longest_side - 1) / longest_side;
    struct grid grid = {.side = (count + block - 1) / block, .block = block};

    grid.cells = ARENA_NEW(arena, struct cell, grid.side * grid.side);
    for (const struct link *link = lane->links; link < lane->links + lane->link_count; link++) {
        const enum standing_of_link standing = judge_link(examination, lane, link);
        struct cell *cell = &grid.cells[link->from / block * grid.side + link->to / block];

        if (standing > cell->standing ||
            (cell->worst && standing == cell->standing && link->best.kbps < cell->worst->best.kbps))
            *cell = (struct cell){standing, link};
    }
    return grid;
}

const char *grid_label(struct arena *arena, const struct step *step, const struct grid *grid, size_t index)
{
    return printable(arena, step->nodes[index * grid->block].survey.name);
}

const char *cell_number(struct arena *arena, const struct cell *cell)
{
    const uint32_t kbps = cell->worst->best.kbps;

    return arena_format(arena, "%.*f", kbps < 9995000 ? 2 : kbps < 99950000, kbps / 1e6);
}

const char *describe_culprit(struct arena *arena, const struct culprit *culprit)
{
    return arena_format(arena, "%s%s%s", culprit->headline,
                        culprit->matters ? "" : ", on a network that jobs would not use",
                        culprit->confirmed ? "" : " (not confirmed)");
}

const char *describe_lane(struct arena *arena, const struct lane *lane)
{
    struct text text = text_new(arena);

    text_add(&text, "%s, ", lane->network ? lane->network->subnet : "RDMA");
    if (lane->typical.result == READING_TAKEN)
        text_add(&text, "typically %s with a round trip of %s", rate_in_words(arena, lane->typical.kbps),
                 trip_in_words(arena, lane->typical.round_trip_ns));
    else
        text_add(&text, "not measured");
    /* With every link alike there is no culprit, but the reader should see it. */
    if (lane->typical.result == READING_TAKEN && lane->typical.kbps / 1000 < lane->declared_mbps / 10)
        text_add(&text, ", far below its declared %u Mb/s", lane->declared_mbps);
    text_add(&text, "%s", lane->matters ? "" : "; jobs would not use it");
    return text.string;
}

const char *all_nodes(struct arena *arena, const struct step *step)
{
    struct hostlist nodes = {0};

    for (size_t i = 0; i < step->node_count; i++)
        hostlist_add(arena, &nodes, step->nodes[i].survey.name);
    return arena_format(arena, "%zu node%s%s%s", nodes.count, nodes.count == 1 ? "" : "s", nodes.count ? ", " : "",
                        hostlist_brief(arena, &nodes));
}
