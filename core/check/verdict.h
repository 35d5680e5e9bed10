/* The result of a check, in words and node names, ready for any of its three forms. */
#pragma once

#include "core/check/check.h"
#include "core/runtime/json.h"
#include "core/runtime/text.h"

/* A node that did not last until the end. */
struct failed_node {
    const char *node, *cause;
};

struct failed_nodes {
    struct failed_node *items;
    size_t count;
    bool has_unknown; /* some are missing whose names nobody could tell */
};

/* One fault, on however many lanes it shows. */
struct suspect {
    const char *kind; /* node, link, split or lost */
    struct strings nodes, networks;
    const char *headline;
    const char **details;
    size_t detail_count;
    const char *direction; /* of a node: send, receive or both */
    uint32_t kbps;         /* 0 where it cannot be reached */
    bool confirmed;
    bool is_used; /* else it is on a network that jobs would not use, and no failure */
};

enum conclusion { CHECK_IS_PASSED, CHECK_IS_FAILED, CHECK_IS_INCOMPLETE };

struct verdict {
    const struct step *step;
    const struct plan *plan;
    const struct check *check;
    const char *failure;     /* why the check did not finish, if so */
    const json_t *placement; /* the first node's tasks, or NULL */
    double seconds;

    enum conclusion conclusion;
    const char *summary, *coverage;
    struct suspect *suspects;
    size_t suspect_count;
    const char *exclude; /* a node list, or "" */
};

/* The caller fills in the first group of members. */
void reach_verdict(struct arena *arena, struct verdict *verdict, const struct failed_nodes *failed_nodes);

const char *conclusion_name(enum conclusion conclusion);
const char *rate_in_words(struct arena *arena, uint32_t kbps);
const char *trip_in_words(struct arena *arena, uint32_t ns);
