/* The slow part of the inventory, which runs during the probes: the topology, and what it means for the step's tasks.
 */
#pragma once

#include "core/inventory/host.h"
#include "core/inventory/topology/sources.h"

/* Without a `machine` to fill, it leaves the topology out. */
struct resources inventory_read_resources(struct arena *arena, const struct environment *job,
                                          const struct inventory *inventory, const struct share *share,
                                          const struct program *program, struct machine *machine);
