/* The result of a check, in words and node names, ready for any of its three forms. */
#pragma once

#include "core/base/json.h"
#include "core/examine/examination.h"

/* A node that did not last until the end. */
struct casualty {
    const char *node, *cause;
};

struct casualties {
    struct casualty *items;
    size_t count;
    bool has_unknown; /* some are missing whose names nobody could tell */
};

/* One fault, on however many lanes it shows. */
struct culprit {
    const char *kind; /* node, link, split or lost */
    struct hostlist nodes, lanes;
    const char *headline;
    const char **details;
    size_t detail_count;
    const char *direction; /* of a node: send, receive or both */
    uint32_t kbps;         /* 0 where it cannot be reached */
    bool confirmed;
    bool matters; /* else it is on a network that jobs would not use, and no failure */
};

enum conclusion { CHECK_IS_PASSED, CHECK_IS_FAILED, CHECK_IS_INCOMPLETE };

struct verdict {
    const struct step *step;
    const struct plan *plan;
    const struct examination *examination;
    const char *trouble;     /* why the check did not finish, if so */
    const json_t *placement; /* the first node's tasks, or NULL */
    double seconds;

    enum conclusion conclusion;
    const char *summary, *coverage;
    struct culprit *culprits;
    size_t culprit_count;
    const char *exclude; /* a node list, or "" */
};

/* The caller fills in the first group of members. */
void reach_verdict(struct arena *arena, struct verdict *verdict, const struct casualties *casualties);

const char *conclusion_name(enum conclusion conclusion);
const char *rate_in_words(struct arena *arena, uint32_t kbps);
const char *trip_in_words(struct arena *arena, uint32_t ns);
