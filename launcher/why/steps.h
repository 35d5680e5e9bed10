/* Samples a running job through a step of its own, and diagnoses each of the job's steps. */
#pragma once

#include "launcher/check/run.h"
#include "launcher/why/job.h"

struct inspected_step {
    uint32_t number; /* NO_STEP for the batch script */
    uint32_t mpi_job;
    struct step_sample samples;
    struct diagnosis diagnosis;
};

struct job_inspection {
    struct check_run run;
    struct srun_child srun;
    struct strings absent; /* the nodes that did not join */
    struct inspected_step *steps;
    size_t step_count;
};

bool inspect_job(struct job_inspection *inspection, const struct running_job *job, struct error *error);
void job_inspection_close(struct job_inspection *inspection);
