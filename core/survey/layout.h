/* The slow part of the survey, which runs beside the probes: the topology, and what it means for the step's tasks. */
#pragma once

#include "core/survey/host.h"
#include "core/survey/topology/sources.h"

/* What the coordinator needs for its warnings. The topology itself stays on the node. */
struct layout {
    const char *trouble;   /* why there is no topology */
    uint32_t gpus, cpus;   /* the step's, on this node */
    uint32_t remote_tasks; /* those with no CPU on their GPU's socket */
    bool devices_constrained;
    struct host host;
};

extern const struct field layout_fields[];

/* Without a `machine` to fill, it leaves the topology out. */
struct layout survey_layout(struct arena *arena, const struct environment *job, const struct survey *survey,
                            const struct share *share, const struct program *program, struct machine *machine);
