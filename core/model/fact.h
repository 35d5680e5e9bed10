/* A finding is data: a kind, the nodes at fault, and facts. core/report/finding/ makes its text. */
#pragma once

#include "core/model/inventory.h"
#include "core/model/probe.h"
#include "core/util/string.h"

enum fact_kind {
    FACT_NONE,
#define TEXT(id, ...) FACT_##id,
#include "core/model/facts.def"
#undef TEXT
};

/* One observation. Each kind fills the members that its line in facts.def names. */
struct fact {
    enum fact_kind kind;
    const char *node, *peer;
    const char *device, *peer_device; /* an interface, RDMA port or PCI address; several have commas between */
    const char *alternative;          /* what is used, or could be used, in place of `device` */
    const char *address, *subnet;
    uint16_t port;
    const struct setting *setting;
    const char *name;           /* of a library, program, variable or file */
    const char *found, *wanted; /* values that are no numbers, such as versions */
    double measured, expected;  /* in the unit of the fact's kind */
    uint32_t others;            /* how many more peers saw the same */
    struct call_error error;
};

#define FACT(id, ...) ((struct fact){.kind = FACT_##id, __VA_ARGS__})

/* Two nodes that fail with each other, where nothing shows which of them is at fault. */
struct node_pair {
    const char *first, *second;
};

enum { MAX_NODE_PAIRS = 64 };

struct finding {
    enum finding_kind kind;
    enum severity severity;
    struct strings nodes;
    bool on_all_nodes; /* so that excluding them cannot help */
    struct fact summary;
    struct fact *details;
    size_t detail_count;
    enum fact_kind cause;            /* the fact whose likely cause applies, where that is not the summary */
    bool provisional;                /* more time for the probes could clear it */
    struct node_pair *pairs;         /* the first MAX_NODE_PAIRS failures that `nodes` does not explain */
    size_t pair_count, failed_pairs; /* the second counts all */
    bool is_observed;                /* so the plan was not applied */
    bool is_own_error;               /* of not-checked: comm-tune's installation on `nodes` failed */
};
