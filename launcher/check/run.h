/* One run of the pipeline for `check`: this process is the coordinator, and srun starts only the agents. */
#pragma once

#include "core/coordinator/coordinator.h"
#include "launcher/srun_child.h"

enum depth {
    DEPTH_QUICK, /* what a launch does */
    DEPTH_RATES, /* and each node's rate to two partners, for `bench` */
    DEPTH_FULL,  /* and every link, or a sample of them, with its suspects */
    DEPTH_ALL_PAIRS,
};

struct check_run {
    struct coordinator coordinator;
    struct check check;
    struct verdict verdict;
    const char *node; /* the only one to be judged, or NULL */
    bool shows_progress;
    bool is_usage_error; /* --tune or srun's options were rejected */
};

/* Opens the session, and has srun start the agents. With `keeps_errors`, srun's own messages are not shown. */
bool check_start(struct check_run *run, const struct step_options *step, struct srun_child *srun, bool keeps_errors,
                 struct error *error);

/* It always ends with a verdict, which lives until the coordinator is closed. */
void check_run(struct check_run *run, const struct step_options *step, enum depth depth);
/* In its place: the verdict of a check that could not start. */
void check_give_up(struct check_run *run, const char *cause);
