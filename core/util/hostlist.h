/* Slurm's compressed node lists, such as "n[01-04,07],login". */
#pragma once

#include "core/util/string.h"

#include <stdio.h>

enum { MAX_NODES = 65536, MAX_NODE_NAME = 255, FEW_NODES = 3 };

/* Calls `visit` for each name in order, until that returns false. False for a list that is malformed or too long. */
bool hostlist_each(const char *text, bool (*visit)(void *context, const char *name), void *context);

enum hostlist_form {
    HOSTLIST_FULL,  /* compressed */
    HOSTLIST_LOG,   /* but a few nodes by their plain names, so that grep finds them */
    HOSTLIST_BRIEF, /* and cut where it would fill the screen */
};

/* Sorted, and without repeats. False where the list was cut. */
bool hostlist_print(FILE *out, const struct strings *nodes, enum hostlist_form form);
