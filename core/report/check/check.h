/* A check's verdict as text, as JSON and as a page. */
#pragma once

#include "core/model/check.h"
#include "core/runtime/json.h"
#include "core/runtime/text.h"

const char *check_text(struct arena *arena, const struct verdict *verdict, bool coloured);
json_t *check_json(struct arena *arena, const struct verdict *verdict);
const char *check_page(struct arena *arena, const struct verdict *verdict);

/* grid.c: a network as a matrix of senders and receivers. With many nodes, a cell stands for a block of them. */
struct cell {
    enum link_status status;
    const struct link *worst; /* NULL where nothing is known */
};

struct grid {
    struct cell *cells; /* by row */
    size_t side, block;
};

struct grid draw_grid(struct arena *arena, const struct check *check, const struct tested_network *network,
                      size_t longest_side);
const char *grid_label(struct arena *arena, const struct step *step, const struct grid *grid, size_t index);
const char *cell_number(struct arena *arena, const struct cell *cell); /* in Gb/s, with three digits */

/* sentences.c */
const char *conclusion_name(enum conclusion conclusion);
const char *suspect_kind_name(enum link_fault_kind kind);
const char *first_fault(struct arena *arena, const struct verdict *verdict); /* or NULL */
const char *check_summary(struct arena *arena, const struct verdict *verdict);
const char *check_coverage(struct arena *arena, const struct verdict *verdict);
const char *suspect_summary(struct arena *arena, const struct suspect *suspect);
struct strings suspect_details(struct arena *arena, const struct step *step, const struct suspect *suspect);
const char *describe_measurement(struct arena *arena, const struct measurement *measurement);
const char *describe_suspect(struct arena *arena, const struct suspect *suspect);
const char *describe_network(struct arena *arena, const struct tested_network *network);
const char *all_nodes(struct arena *arena, const struct step *step);
