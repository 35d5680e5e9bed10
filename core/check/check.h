/*
 * What `check` adds to a launch: it measures every link, and finds the nodes at fault. This stage does no I/O. It asks
 * for measurements through a function, which the tests replace with a simulated fabric.
 */
#pragma once

#include "core/model/check.h"
#include "core/runtime/arena.h"

/* networks.c. There are `most_rounds` at most, or else as many as all pairs take. */
struct check plan_check(struct arena *arena, const struct step *step, const struct plan *plan, size_t most_rounds);
void set_reference_rate(const struct check *check, struct tested_network *network);
void mark_used_networks(struct check *check);

/* measure.c: the first measures each link once, and the second also retests the slow ones. */
void measure_links_once(struct check *check);
void check_links_fully(struct check *check);

/* faults.c: the second gives the fewest faults that explain a network's bad links, the worst first. */
bool link_is_bad(const struct check *check, const struct tested_network *network, const struct link *link);
struct link_faults find_link_faults(struct arena *arena, const struct check *check,
                                    const struct tested_network *network);
