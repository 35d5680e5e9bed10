/* What Slurm knows about the job that `why` looks at. */
#pragma once

#include "core/diagnose/samples.h"
#include "core/util/string.h"

struct running_job {
    uint32_t id;
    uint32_t step; /* NO_STEP for all of them */
    bool is_suspended;
    struct strings nodes;
};

/* `name` is JOB[.STEP], or NULL for the job that this process is in, or else the user's only one. */
bool find_running_job(struct arena *arena, const char *name, struct running_job *job, struct error *error);

/* Adds an exit for each of the step's tasks that has no process left. */
void add_missing_tasks(struct arena *arena, uint32_t job, uint32_t number, struct step_sample *step);
