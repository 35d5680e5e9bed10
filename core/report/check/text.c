#include "core/report/check/check.h"

#include "core/report/report.h"
#include "core/runtime/text.h"

#include <string.h>

enum { NODES_WITH_NUMBERS = 12, LONGEST_SIDE = 32, MOST_SUSPECTS = 20, NUMBER_WIDTH = 6 };

struct screen {
    struct text text;
    const struct verdict *verdict;
    bool coloured;
};

static void paint(struct screen *screen, const char *colour, const char *text)
{
    text = printable(screen->text.arena, text);
    if (screen->coloured && *colour)
        text_add(&screen->text, "\033[%sm%s\033[0m", colour, text);
    else
        text_add(&screen->text, "%s", text);
}

static void add_cell(struct screen *screen, const struct cell *cell, bool with_numbers)
{
    static const char *const colours[] = {"", "30;42", "30;43", "97;41"}, *const marks[] = {"  ", " .", " s", " X"};
    struct arena *arena = screen->text.arena;
    const char *text = marks[cell->status];

    if (with_numbers && (cell->status == LINK_GOOD || cell->status == LINK_SLOW))
        text = arena_format(arena, "%*s%c", NUMBER_WIDTH - 1, cell_number(arena, cell),
                            cell->status == LINK_SLOW ? '!' : ' ');
    else if (with_numbers)
        text = arena_format(arena, "%*s ", NUMBER_WIDTH - 1, text);
    paint(screen, colours[cell->status], text);
}

static void add_matrix(struct screen *screen, const struct tested_network *network)
{
    struct arena *arena = screen->text.arena;
    const struct step *step = screen->verdict->step;
    const struct grid grid = draw_grid(arena, screen->verdict->check, network, LONGEST_SIDE);
    const bool with_numbers = step->node_count <= NODES_WITH_NUMBERS;
    int width = 0;

    for (size_t row = 0; row < grid.side; row++)
        width = LARGER(width, (int)strlen(grid_label(arena, step, &grid, row)));
    text_add(&screen->text, "\n");
    paint(screen, "1", network->name);
    text_add(&screen->text, ": %s\n  %s; rows send, and the columns are the same nodes",
             describe_network(arena, network), with_numbers ? "Gb/s (! slow, X blocked)" : ". good, s slow, X blocked");
    if (grid.block > 1)
        text_add(&screen->text, "; a cell is the worst of %zu by %zu", grid.block, grid.block);
    if (with_numbers)
        text_add(&screen->text, "\n  %*s ", width, "");
    /* Names differ at their ends. */
    for (size_t column = 0; with_numbers && column < grid.side; column++) {
        const char *name = grid_label(arena, step, &grid, column);

        text_add(&screen->text, "%*s ", NUMBER_WIDTH - 1,
                 printable(arena, name + LARGER((int)strlen(name) - NUMBER_WIDTH + 1, 0)));
    }
    for (size_t row = 0; row < grid.side; row++) {
        text_add(&screen->text, "\n  %-*s ", width, grid_label(arena, step, &grid, row));
        for (size_t column = 0; column < grid.side; column++)
            add_cell(screen, &grid.cells[row * grid.side + column], with_numbers);
    }
    text_add(&screen->text, "\n");
}

static void add_indented(struct screen *screen, struct strings lines)
{
    for (size_t i = 0; i < lines.count; i++)
        text_add(&screen->text, "  %s\n", printable(screen->text.arena, lines.items[i]));
}

static void add_suspect(struct screen *screen, const struct suspect *suspect)
{
    paint(screen, suspect->is_used ? "1;31" : "1;33", suspect->is_used ? "suspect: " : "aside: ");
    text_add(&screen->text, "%s\n", printable(screen->text.arena, describe_suspect(screen->text.arena, suspect)));
    add_indented(screen, suspect_details(screen->text.arena, screen->verdict->step, suspect));
}

static void add_finding_lines(struct screen *screen, const struct finding *finding)
{
    enum { MOST_DETAILS = 4 };
    const bool has_own_advice = finding_is_fault(finding->kind) && *screen->verdict->exclude;

    text_add(&screen->text, "%s: %s [%s]\n", severity_name(finding->severity), finding_summary(finding).text,
             finding_name(finding->kind));
    add_indented(screen, finding_body(screen->text.arena, finding, MOST_DETAILS, !has_own_advice));
}

const char *check_text(struct arena *arena, const struct verdict *verdict, bool coloured)
{
    static const char *const colours[] = {"1;32", "1;31", "1;33"};
    struct screen screen = {text_new(arena), verdict, coloured};
    const struct plan *plan = verdict->plan;

    text_add(&screen.text, "Checked %s in %.1f s: %s\n", printable(arena, all_nodes(arena, verdict->step)),
             verdict->seconds, check_coverage(arena, verdict));
    for (size_t i = 0; i < verdict->check->network_count; i++)
        add_matrix(&screen, &verdict->check->networks[i]);
    text_add(&screen.text, "%s", verdict->check->network_count ? "\n" : "");
    for (size_t i = 0; i < plan->finding_count; i++)
        if (plan->findings[i]->severity >= SEVERITY_NOTE || plan->findings[i]->kind == FINDING_RDMA_UNTESTED ||
            verdict->step->options.verbose)
            add_finding_lines(&screen, plan->findings[i]);
    for (size_t i = 0; i < SMALLER(verdict->suspect_count, MOST_SUSPECTS); i++)
        add_suspect(&screen, &verdict->suspects[i]);
    if (verdict->suspect_count > MOST_SUSPECTS)
        text_add(&screen.text, "and %zu more, which --json lists\n", verdict->suspect_count - MOST_SUSPECTS);
    paint(&screen, colours[verdict->conclusion],
          arena_format(arena, "verdict: %s", conclusion_name(verdict->conclusion)));
    text_add(&screen.text, ": %s\n", printable(arena, check_summary(arena, verdict)));
    if (*verdict->exclude)
        text_add(&screen.text, "--exclude=%s\n", printable(arena, verdict->exclude));
    return screen.text.string;
}
