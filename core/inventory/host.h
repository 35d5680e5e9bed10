/* The inputs of the host checks. Whatever cannot be read stays zero, which every check takes as "not tested". */
#pragma once

#include "core/inventory/inventory.h"
#include "core/model/node/topology.h"

/* `root` is put before every path of /proc, /sys and /dev. */
void inventory_read_limits(const char *root, const struct environment *job, struct host *host);
void inventory_read_gpu_stack(struct arena *arena, const char *root, const struct topology *topology,
                              struct host *host);
void inventory_read_mpi(struct arena *arena, const struct environment *job, const struct program *program,
                        struct host *host);

/* What follows "LABEL: " in a text, or in the first few lines of a file in /proc. NULL if nothing does. */
const char *find_labelled_value(struct arena *arena, const char *text, const char *label);
const char *labelled_value(struct arena *arena, const char *path, const char *label);

/* The quick facts that the probes depend on: which NCCL, which network plugin, and which kind of node. */
void inventory_read_stack(struct arena *arena, const struct environment *job, struct inventory *inventory);
