/*
 * What `check` adds to a launch: it measures every link, and finds who is to blame. This stage does no I/O. It asks
 * for measurements through a function, which the tests replace with a simulated fabric.
 */
#pragma once

#include "core/decide/decide.h"

enum { ALL_PAIRS_CHECKED = 64, SAMPLED_ROUNDS = 32, MAX_CHECKED_NODES = 8192, MAX_ALL_PAIRS_NODES = 1024 };

/* One direction between two nodes. */
struct link {
    uint32_t from, to;   /* equal for a node that sits a round out */
    struct reading best; /* of all its measurements */
    bool acquitted;      /* it was no slower than a good link, when the two were measured in turn */
    bool convicted;
};

/* An IP network or an RDMA rail. */
struct lane {
    const char *name;
    const struct network *network;
    const struct rail *rail;
    uint32_t declared_mbps; /* by most nodes */
    bool chosen;            /* by a launch */
    struct link *links;     /* by round, then by sender */
    size_t link_count;
    struct reading typical; /* of its good links */
    uint32_t standard_kbps; /* what a link is held to */
    bool matters;           /* jobs would use it */
};

enum suspect_kind { SUSPECT_NODE, SUSPECT_LINK, SUSPECT_SPLIT };

struct suspect {
    enum suspect_kind kind;
    const struct lane *lane;
    uint32_t *nodes; /* of a split: those that are cut off from the largest part */
    size_t node_count;
    struct link **links; /* the bad ones that it explains */
    size_t link_count;
    bool confirmed;
};

struct suspects {
    struct suspect *items;
    size_t count;
};

/* Links with no node in common, which are measured side by side. */
struct slot {
    const struct lane *lane;
    struct link **links;
    struct reading *readings;
    size_t count;
    uint32_t ms;
};

struct examination {
    struct arena *arena;
    const struct step *step;
    size_t rounds;
    struct lane *lanes;
    size_t lane_count;
    bool *lost; /* by node */
    struct suspects suspects;
    size_t slots_done, slots_planned; /* of the sweep; retests come on top */
    bool cut_short;

    /* Fills the slot's readings in, and marks the nodes that were lost. False to end the examination. */
    bool (*measure)(void *context, struct examination *examination, const struct slot *slot);
    void *context;
};

/* lanes.c. There are `most_rounds` at most, or else as many as all pairs take. */
struct examination plan_examination(struct arena *arena, const struct step *step, const struct plan *plan,
                                    size_t most_rounds);
size_t rounds_for_all_pairs(size_t node_count);
bool link_is_lost(const struct examination *examination, const struct link *link); /* with one of its nodes */
void settle_standard(const struct examination *examination, struct lane *lane);
void settle_what_matters(struct examination *examination);

/* examine.c: the first alone measures each link once. */
void sweep_lanes(struct examination *examination);
void examine(struct examination *examination);

/* suspects.c */
enum standing_of_link { LINK_UNKNOWN, LINK_GOOD, LINK_SLOW, LINK_DEAD };
enum standing_of_link judge_link(const struct examination *examination, const struct lane *lane,
                                 const struct link *link);
bool link_is_bad(const struct examination *examination, const struct lane *lane, const struct link *link);
bool is_far_slower(const struct reading *reading, const struct reading *than, uint32_t percent);

/* The fewest faults that explain the lane's bad links, the worst first. */
struct suspects find_suspects(struct arena *arena, const struct examination *examination, const struct lane *lane);

/* A link is slow below this share of a good one's rate; far less, where a CPU and not the link set its pace. */
enum { SLOW_PERCENT = 60, BUSY_SLOW_PERCENT = 35 };
