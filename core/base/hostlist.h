/* Slurm's compressed node lists, such as "n[01-04,07],login". */
#pragma once

#include "core/base/arena.h"

enum { MAX_NODES = 65536, FEW_NODES = 3 };

struct hostlist {
    const char **names;
    size_t count;
};

void hostlist_add(struct arena *arena, struct hostlist *list, const char *name);
bool hostlist_expand(struct arena *arena, const char *text, struct hostlist *list, struct error *error);

/* Sorted, and without repeats. */
const char *hostlist_compress(struct arena *arena, const struct hostlist *list);

/* For a message: plain names for a few nodes, else compressed, and cut where it would fill the screen. */
const char *hostlist_brief(struct arena *arena, const struct hostlist *list);
