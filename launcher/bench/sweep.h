/* A sweep's state, shared by the search and by its report. */
#pragma once

#include "launcher/bench/bench.h"
#include "launcher/bench/candidates.h"

struct candidate {
    const char *family, *settings; /* "" for the baseline */
    double *rates;                 /* each run's mean bus bandwidth */
    size_t run_count;
    const char *failure;
};

struct sweep {
    struct bench *bench;
    struct workload workload;
    struct run first_run; /* the baseline's first run */
    int64_t ends_ms, run_ms;
    struct candidate baseline, *candidates; /* ended by one without settings */
    size_t candidate_count;
    const struct candidate *finalist;
    struct gain gain;
};

double median_rate(const struct candidate *candidate);

/* sweep_result.c. Returns the exit status. */
int conclude_sweep(struct sweep *sweep);
