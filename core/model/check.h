/* The measurements and the result of `comm-tune check`. */
#pragma once

#include "core/model/plan.h"

enum { ALL_PAIRS_CHECKED = 64, SAMPLED_ROUNDS = 32, MAX_CHECKED_NODES = 8192, MAX_ALL_PAIRS_NODES = 1024 };

/* One direction between two nodes. */
struct link {
    uint32_t from, to;       /* equal for a node that has no partner in this round */
    struct measurement best; /* of all its measurements */
    bool cleared;            /* it was no slower than a good link, when the two were measured in turn */
    bool confirmed_bad;
};

/* An IP network or an RDMA rail. */
struct tested_network {
    const char *name;
    const struct network *ip;
    const struct rail *rail;
    uint32_t declared_mbps; /* the link speed of most nodes */
    bool chosen;            /* by a launch */
    struct link *links;     /* by round, then by sender */
    size_t link_count;
    struct measurement typical; /* of its good links */
    uint32_t reference_kbps;    /* what a link is compared with */
    bool is_used;               /* jobs would use it */
};

enum link_fault_kind {
    LINK_FAULT_NODE,
    LINK_FAULT_LINK,
    LINK_FAULT_SPLIT,
    LINK_FAULT_LOST /* the node's agent failed */
};

struct link_fault {
    enum link_fault_kind kind;
    const struct tested_network *network;
    uint32_t *nodes; /* of a split: those that are cut off from the largest part */
    size_t node_count;
    struct link **links; /* the bad ones that it explains */
    size_t link_count;
    bool confirmed;
    bool others_pass; /* some pair of nodes works in both directions on this network */
};

struct link_faults {
    struct link_fault *items;
    size_t count;
};

/* Links with no node in common, which are measured side by side. */
struct slot {
    const struct tested_network *network;
    struct link **links;
    struct measurement *measurements;
    size_t count;
    uint32_t ms;
};

struct check {
    struct arena *arena;
    const struct step *step;
    size_t rounds;
    struct tested_network *networks;
    size_t network_count;
    bool *lost; /* by node */
    struct link_faults link_faults;
    size_t slots_done, slots_planned; /* of the first pass; retests are extra */
    bool cut_short;

    /* Fills the slot's measurements in, and marks the nodes that were lost. False to end the check. */
    bool (*measure)(void *context, struct check *check, const struct slot *slot);
    void *context;
};

enum direction { DIRECTION_NONE, DIRECTION_SEND, DIRECTION_RECEIVE, DIRECTION_BOTH };

/* The same nodes with the same kind of fault, on however many networks it shows. */
struct suspect {
    enum link_fault_kind kind;
    struct strings nodes;
    const struct link_fault **faults;
    size_t fault_count;
    const struct finding *finding; /* what is wrong, where no measurement shows it */
    const char *failure;           /* of a lost node */
    enum direction direction;      /* of a node's first fault */
    bool confirmed;
    bool is_used; /* else it is on a network that jobs would not use, and the check passes */
};

enum conclusion { CHECK_IS_PASSED, CHECK_IS_FAILED, CHECK_IS_INCOMPLETE };

struct verdict {
    const struct step *step;
    const struct plan *plan;
    const struct check *check;
    const char *failure;            /* why the check did not finish, if so */
    const struct json_t *placement; /* the first node's tasks, or NULL */
    const char *node;               /* that of --node, or NULL */
    double seconds;

    enum conclusion conclusion;
    struct suspect *suspects;
    size_t suspect_count;
    const char *exclude;         /* a node list, or "" */
    struct strings bad_partners; /* of `node`, where they keep it from being judged */
};

/* A link is slow below this share of a good one's rate; far less, where a CPU limited the measurement. */
enum { SLOW_PERCENT = 60, BUSY_SLOW_PERCENT = 35 };

enum link_status { LINK_UNKNOWN, LINK_GOOD, LINK_SLOW, LINK_DEAD };

enum link_status judge_link(const struct check *check, const struct tested_network *network, const struct link *link);
bool is_far_slower(const struct measurement *measurement, const struct measurement *than, uint32_t percent);
bool link_is_lost(const struct check *check, const struct link *link); /* with one of its nodes */
size_t rounds_for_all_pairs(size_t node_count);

/* The link that represents a fault: the fastest confirmed one, or else the first. */
const struct link *fault_example(const struct link_fault *fault);

/* Whether a suspect makes the check fail. */
bool suspect_counts(const struct verdict *verdict, const struct suspect *suspect);
