/* Everything that is known about a step: the input of the plan stage. */
#pragma once

#include "core/model/inventory.h"
#include "core/model/probe.h"

struct node {
    uint32_t first_rank, tasks;
    struct inventory inventory;
    struct resources resources;
    struct probe_results probe_results;
};

/* All the nodes of the job, with the results of their probes, for a step that has fewer under scope=job. */
struct job_nodes {
    struct node *nodes;
    size_t count;
    uint32_t probed_ms;
    const char *failure; /* why there are none, although they are needed */
};

struct step {
    struct options options;
    struct profile profile;
    struct binding_options binding_options;
    bool by_launcher;
    bool is_check; /* so there is no program, and every library counts as used */
    uint32_t job_id, step_id;
    uint32_t timeout_ms; /* how long the probes may take */
    uint32_t probed_ms;  /* how long they have taken */
    struct node *nodes;  /* in the order of their ranks */
    size_t node_count;
    struct job_nodes job;
};

/* An index, or NONE. */
size_t find_node(const struct node *nodes, size_t count, const char *name);
