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

struct session {
    struct coordinator coordinator;
    struct examination examination;
    struct verdict verdict;
    bool shows_progress;
    bool is_misused; /* the words or srun's options were refused */
};

/* It always ends with a verdict, which lives until the session is closed. */
void session_run(struct session *session, const struct step_wishes *wishes, enum depth depth);
void session_close(struct session *session);
