/*
 * What `check` adds to a launch: it measures every link, and finds who is to blame. This stage does no I/O. It asks
 * for measurements through a function, which the tests replace with a simulated fabric.
 */
#pragma once

#include "core/plan/plan.h"

enum { ALL_PAIRS_CHECKED = 64, SAMPLED_ROUNDS = 32, MAX_CHECKED_NODES = 8192, MAX_ALL_PAIRS_NODES = 1024 };

/* One direction between two nodes. */
struct link {
    uint32_t from, to;       /* equal for a node that sits a round out */
    struct measurement best; /* of all its measurements */
    bool cleared;            /* it was no slower than a good link, when the two were measured in turn */
    bool confirmed_bad;
};

/* An IP network or an RDMA rail. */
struct tested_network {
    const char *name;
    const struct network *ip;
    const struct rail *rail;
    uint32_t declared_mbps; /* by most nodes */
    bool chosen;            /* by a launch */
    struct link *links;     /* by round, then by sender */
    size_t link_count;
    struct measurement typical; /* of its good links */
    uint32_t standard_kbps;     /* what a link is held to */
    bool is_used;               /* jobs would use it */
};

enum link_fault_kind { LINK_FAULT_NODE, LINK_FAULT_LINK, LINK_FAULT_SPLIT };

struct link_fault {
    enum link_fault_kind kind;
    const struct tested_network *network;
    uint32_t *nodes; /* of a split: those that are cut off from the largest part */
    size_t node_count;
    struct link **links; /* the bad ones that it explains */
    size_t link_count;
    bool confirmed;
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
    size_t slots_done, slots_planned; /* of the sweep; retests come on top */
    bool cut_short;

    /* Fills the slot's readings in, and marks the nodes that were lost. False to end the examination. */
    bool (*measure)(void *context, struct check *check, const struct slot *slot);
    void *context;
};

/* lanes.c. There are `most_rounds` at most, or else as many as all pairs take. */
struct check plan_check(struct arena *arena, const struct step *step, const struct plan *plan, size_t most_rounds);
size_t rounds_for_all_pairs(size_t node_count);
bool link_is_lost(const struct check *check, const struct link *link); /* with one of its nodes */
void settle_standard(const struct check *check, struct tested_network *network);
void settle_what_matters(struct check *check);

/* examine.c: the first alone measures each link once. */
void measure_links_once(struct check *check);
void check_links_fully(struct check *check);

/* suspects.c */
enum link_status { LINK_UNKNOWN, LINK_GOOD, LINK_SLOW, LINK_DEAD };
enum link_status judge_link(const struct check *check, const struct tested_network *network, const struct link *link);
bool link_is_bad(const struct check *check, const struct tested_network *network, const struct link *link);
bool is_far_slower(const struct measurement *measurement, const struct measurement *than, uint32_t percent);

/* The fewest faults that explain the lane's bad links, the worst first. */
struct link_faults find_link_faults(struct arena *arena, const struct check *check,
                                    const struct tested_network *network);

/* A link is slow below this share of a good one's rate; far less, where a CPU and not the link set its pace. */
enum { SLOW_PERCENT = 60, BUSY_SLOW_PERCENT = 35 };
