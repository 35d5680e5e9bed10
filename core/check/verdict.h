/* From the faults that a check found to its suspects and its conclusion. */
#pragma once

#include "core/check/check.h"

/* A node that did not last until the end. */
struct failed_node {
    const char *node, *cause;
};

struct failed_nodes {
    struct failed_node *items;
    size_t count;
    bool has_unknown; /* some are missing whose names nobody could tell */
};

/* The caller fills in the first group of members. */
void reach_verdict(struct arena *arena, struct verdict *verdict, const struct failed_nodes *failed_nodes);
