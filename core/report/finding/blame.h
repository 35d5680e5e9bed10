/* Which of a finding's nodes the system log may call faulty. A finding also lists nodes that it only concerns. */
#pragma once

#include "core/model/fact.h"

enum blame_scope {
    BLAME_NOBODY, /* the job's own settings or program */
    BLAME_SETUP,  /* how a node is configured, or a port that no job needs */
    BLAME_NODE,   /* a node's hardware or installation, which it shows by itself */
    BLAME_LINK,   /* the network, where it takes a third node to tell which end is at fault */
};

enum blame_scope blame_scope(enum finding_kind kind);

struct strings nodes_at_fault(const struct finding *finding);

/* The failures between two nodes that nodes_at_fault() does not explain. Returns their number. */
size_t failed_pairs(const struct finding *finding, struct node_pair pairs[MAX_NODE_PAIRS]);
