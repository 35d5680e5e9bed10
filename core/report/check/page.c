/* One HTML file with no script and nothing to fetch, so that it can be attached to a ticket. */
#include "core/report/check/check.h"

#include "core/report/report.h"

#include <string.h>
#include <time.h>

enum { LONGEST_SIDE = 64, NODES_WITH_NUMBERS = 12, MOST_LABELS = 16, MOST_SUSPECTS = 200, MOST_TASKS = 16 };

static const char style[] =
    "body{font:15px/1.5 system-ui,sans-serif;color:#1c2430;background:#fff;max-width:1120px;margin:24px auto;padding:0 "
    "16px}"
    "h1{font-size:22px;margin:0}h2{font-size:17px;margin:28px 0 8px;border-bottom:1px solid "
    "#d8dde4}h3{font-size:15px;margin:0}"
    "p{margin:4px 0}code{font:14px ui-monospace,monospace;overflow-wrap:anywhere}.dim{color:#596475;font-size:13px}"
    "header{padding:14px 18px;border-left:6px solid;border-radius:4px;overflow-wrap:anywhere}"
    "header code{background:#fff;padding:2px 6px;border:1px solid #d8dde4;user-select:all}"
    ".passed{background:#eaf6ee;border-color:#23854a}.failed{background:#fdeeee;border-color:#b3261e}"
    ".incomplete{background:#fff6e0;border-color:#b97b00}"
    ".maps{display:grid;grid-template-columns:repeat(auto-fill,minmax(min(440px,100%),1fr));gap:16px 32px}"
    "svg{width:100%;max-width:540px;font-size:12px}rect{shape-rendering:crispEdges}.n{text-anchor:middle;pointer-"
    "events:none}"
    "table{border-collapse:collapse;width:100%}td,th{text-align:left;vertical-align:top;padding:4px 14px 4px 0;"
    "border-bottom:1px solid #eceff3}th{font-size:13px;color:#596475}td:first-child{white-space:nowrap;width:1%}"
    "i{display:inline-block;width:11px;height:11px;margin:0 4px 0 12px}";

/* Blue and orange, which also differ for the colour-blind. */
static const char *const colours[] = {"#f1f3f6", "#7db3dd", "#f08a24", "#7a1410"};

static const char *escaped(struct arena *arena, const char *string)
{
    struct text text = text_new(arena);

    for (const char *at = printable(arena, string ? string : ""); *at; at++)
        if (strchr("<>&\"'", *at))
            text_add(&text, "&#%d;", *at);
        else
            text_add(&text, "%c", *at);
    return text.string;
}

struct canvas {
    struct text *page;
    const struct step *step;
    const struct tested_network *network;
    struct grid grid;
    double left, top, pitch;
};

static void draw_cell(const struct canvas *canvas, size_t row, size_t column)
{
    struct arena *arena = canvas->page->arena;
    const struct cell *cell = &canvas->grid.cells[row * canvas->grid.side + column];
    const double x = canvas->left + (double)column * canvas->pitch, y = canvas->top + (double)row * canvas->pitch;
    const double size = canvas->pitch - (canvas->grid.side <= 2 * MOST_LABELS);
    const struct link *link = cell->worst;

    if (!link)
        return;
    const char *rate = cell->status == LINK_DEAD ? "blocked" : describe_measurement(arena, &link->best);
    const double share = (double)link->best.kbps / LARGER(canvas->network->typical.kbps, 1);
    text_add(
        canvas->page,
        "<rect x='%g' y='%g' width='%g' height='%g' fill='%s' opacity='%.2f'><title>%s &rarr; %s: %s</title></rect>", x,
        y, size, size, colours[cell->status], cell->status == LINK_GOOD ? SMALLER(LARGER(share, 0.4), 1) : 1,
        escaped(arena, canvas->step->nodes[link->from].inventory.name),
        escaped(arena, canvas->step->nodes[link->to].inventory.name), rate);

    if (canvas->grid.side <= NODES_WITH_NUMBERS)
        text_add(canvas->page, "<text class='n' x='%g' y='%g'%s>%s</text>", x + size / 2, y + size / 2 + 4,
                 cell->status == LINK_DEAD ? " fill='#fff'" : "",
                 cell->status == LINK_DEAD ? "&times;" : cell_number(arena, cell));
}

/* With more cells to a side than a sample has rounds, most would be empty. */
static size_t longest_side(const struct verdict *verdict)
{
    return SMALLER(verdict->check->rounds + 1, LONGEST_SIDE);
}

static void draw_map(struct text *page, const struct verdict *verdict, const struct tested_network *network)
{
    enum { MAP = 384, WIDEST_CELL = 60, LETTER = 7, LONGEST_LABEL = 24 };
    struct arena *arena = page->arena;
    struct canvas canvas = {page, verdict->step, network,
                            draw_grid(arena, verdict->check, network, longest_side(verdict))};
    const size_t side = canvas.grid.side, every = (side + MOST_LABELS - 1) / MOST_LABELS;
    size_t letters = 0;

    for (size_t i = 0; i < side; i += every)
        letters = LARGER(letters, SMALLER(strlen(grid_label(arena, verdict->step, &canvas.grid, i)), LONGEST_LABEL));
    canvas.left = canvas.top = (double)(LETTER * letters + 12);
    canvas.pitch = (double)SMALLER(MAP / LARGER(side, 1), (size_t)WIDEST_CELL);

    const double size = canvas.pitch * (double)side;
    text_add(page,
             "<div><h3>%s</h3><p class='dim'>%s</p><svg role='img' viewBox='0 0 %g %g'><rect x='%g' y='%g' width='%g' "
             "height='%g' fill='%s'/>",
             escaped(arena, network->name), escaped(arena, describe_network(arena, network)), canvas.left + MAP + 8,
             canvas.top + size + 4, canvas.left, canvas.top, size, size, colours[LINK_UNKNOWN]);
    for (size_t i = 0; i < side; i += every) {
        const char *label = escaped(arena, grid_label(arena, verdict->step, &canvas.grid, i));
        const double middle = canvas.left + ((double)i + 0.5) * canvas.pitch + 4;

        text_add(
            page,
            "<text x='%g' y='%g' text-anchor='end'>%s</text><text transform='translate(%g %g) rotate(-90)'>%s</text>",
            canvas.left - 5, middle, label, middle, canvas.top - 5, label);
    }
    for (size_t i = 0; i < side * side; i++)
        draw_cell(&canvas, i / side, i % side);
    text_add(page, "</svg></div>\n");
}

static void add_maps(struct text *page, const struct verdict *verdict)
{
    const struct check *check = verdict->check;
    const size_t nodes = verdict->step->node_count, block = (nodes + longest_side(verdict) - 1) / longest_side(verdict);

    if (check->network_count == 0)
        return;
    text_add(page, "<h2>Bandwidth</h2><p class='dim'>Rows send and columns receive%s.",
             nodes <= NODES_WITH_NUMBERS ? ", in Gb/s" : "");
    if (block > 1)
        text_add(page, " A cell is the worst link between two blocks of %zu nodes; point at it for their names.",
                 block);
    text_add(
        page,
        " <i style='background:%s'></i>good <i style='background:%s'></i>slow <i style='background:%s'></i>blocked "
        "<i style='background:%s'></i>not measured</p><div class='maps'>\n",
        colours[LINK_GOOD], colours[LINK_SLOW], colours[LINK_DEAD], colours[LINK_UNKNOWN]);
    for (size_t i = 0; i < check->network_count; i++)
        draw_map(page, verdict, &check->networks[i]);
    text_add(page, "</div>\n");
}

static void add_row(struct text *page, const char *tag, const char *headline, struct strings details)
{
    text_add(page, "<tr><td><b>%s</b></td><td>%s", tag, escaped(page->arena, headline));
    for (size_t i = 0; i < details.count; i++)
        text_add(page, "<br><span class='dim'>%s</span>", escaped(page->arena, details.items[i]));
    text_add(page, "</td></tr>\n");
}

static void add_suspects(struct text *page, const struct verdict *verdict)
{
    if (verdict->suspect_count == 0)
        return;
    text_add(page, "<h2>Suspects</h2><table>\n");
    for (const struct suspect *suspect = verdict->suspects;
         suspect < verdict->suspects + SMALLER(verdict->suspect_count, MOST_SUSPECTS); suspect++)
        add_row(page, suspect->is_used ? suspect_kind_name(suspect->kind) : "aside",
                describe_suspect(page->arena, suspect), suspect_details(page->arena, verdict->step, suspect));
    text_add(page, "</table>\n");
    if (verdict->suspect_count > MOST_SUSPECTS)
        text_add(page, "<p class='dim'>and %zu more, which --json lists</p>\n", verdict->suspect_count - MOST_SUSPECTS);
}

static void add_findings(struct text *page, const struct plan *plan)
{
    enum { MOST_DETAILS = 4 };

    text_add(page, "<h2>Findings of the launch's checks</h2>%s<table>\n", plan->finding_count ? "" : "<p>None.</p>");
    for (size_t i = 0; i < plan->finding_count; i++) {
        const struct finding *finding = plan->findings[i];

        add_row(page, severity_name(finding->severity),
                arena_format(page->arena, "%s [%s]", finding_summary(finding).text, finding_name(finding->kind)),
                finding_body(page->arena, finding, MOST_DETAILS, true));
    }
    text_add(page, "</table>\n");
}

static const char *list_of(struct arena *arena, const json_t *items, const char *key)
{
    struct text list = text_new(arena);
    const json_t *item = NULL;
    size_t i = 0;

    json_array_foreach (items, i, item)
        text_item(&list, ", ",
                  key ? json_get_text(arena, item, key, json_get_text(arena, item, "pci", ""))
                      : arena_format(arena, "%lld", json_integer_value(item)));
    return list.length ? escaped(arena, list.string) : "&ndash;";
}

static void add_placement(struct text *page, const struct verdict *verdict)
{
    struct arena *arena = page->arena;
    const size_t tasks = json_array_size(verdict->placement);

    if (tasks == 0)
        return;
    text_add(
        page,
        "<h2>Placement on %s</h2><table><tr><th>Task</th><th>CPUs</th><th>NUMA</th><th>GPU</th><th>NIC</th></tr>\n",
        escaped(arena, verdict->step->nodes[0].inventory.name));
    for (size_t i = 0; i < SMALLER(tasks, MOST_TASKS); i++) {
        const json_t *task = json_array_get(verdict->placement, i);

        text_add(page, "<tr><td>%zu</td><td>%s</td><td>%s</td><td>%s</td><td>%s</td></tr>\n", i,
                 escaped(arena, json_get_text(arena, task, "cpus", "")),
                 list_of(arena, json_object_get(task, "numa"), NULL),
                 list_of(arena, json_object_get(task, "gpus"), "pci"),
                 list_of(arena, json_object_get(task, "nics"), "name"));
    }
    text_add(page, "</table>\n");
    if (tasks > MOST_TASKS)
        text_add(page, "<p class='dim'>and %zu more tasks, which --json lists</p>\n", tasks - MOST_TASKS);
}

const char *check_page(struct arena *arena, const struct verdict *verdict)
{
    const char *conclusion = conclusion_name(verdict->conclusion);
    struct text page = text_new(arena);
    char date[32];

    strftime(date, sizeof date, "%F %R %Z", localtime(&(const time_t){time(NULL)}));
    text_add(
        &page,
        "<!DOCTYPE html>\n<html lang='en'><head><meta charset='utf-8'><meta name='viewport' "
        "content='width=device-width'>"
        "<title>comm-tune check: %s</title><style>%s</style></head><body>\n<header class='%s'><h1>Check %s: %s</h1>",
        conclusion, style, conclusion, conclusion, escaped(arena, check_summary(arena, verdict)));
    if (*verdict->exclude)
        text_add(&page, "<p>Run jobs with <code>--exclude=%s</code></p>", escaped(arena, verdict->exclude));
    text_add(&page,
             "<p class='dim'>%s &middot; %s &middot; job %u &middot; %s &middot; %.1f s &middot; "
             "comm-tune " COMM_TUNE_VERSION "</p></header>\n",
             escaped(arena, all_nodes(arena, verdict->step)), escaped(arena, check_coverage(arena, verdict)),
             verdict->step->job_id, date, verdict->seconds);
    add_suspects(&page, verdict);
    add_maps(&page, verdict);
    add_findings(&page, verdict->plan);
    add_placement(&page, verdict);
    text_add(&page, "</body></html>\n");
    return page.string;
}
