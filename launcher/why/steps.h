/* Samples a running job through a step of its own, and diagnoses each of the job's steps. */
#pragma once

#include "launcher/check/run.h"
#include "launcher/why/job.h"

struct examined_step {
    uint32_t number; /* NO_STEP for the batch script */
    uint32_t mpi_job;
    struct step_sample samples;
    struct diagnosis diagnosis;
};

struct examination {
    struct check_run run;
    struct srun_child srun;
    struct strings absent; /* the nodes that did not join */
    struct examined_step *steps;
    size_t step_count;
};

bool examine_job(struct examination *examination, const struct running_job *job, struct error *error);
void examination_close(struct examination *examination);
