/* Finds what holds a step up. It is a pure function of the samples. */
#pragma once

#include "core/diagnose/samples.h"
#include "core/model/fact.h"

enum job_state { JOB_PROGRESSING, JOB_IDLE, JOB_SUSPENDED, JOB_DEBUGGED, JOB_UNCLEAR, JOB_FAULTY };

struct diagnosis {
    enum job_state state;
    bool has_finding;       /* in a faulty job, or for a straggler */
    struct finding finding; /* without one, only its facts are set, which describe the job */
    uint32_t *ranks;        /* those at fault, sorted */
    size_t rank_count;
    bool is_certain;
    uint32_t lasted_ms;

    /* What could tell more. */
    bool wants_stacks, wants_probe, wants_ras;
};

struct diagnosis diagnose(struct arena *arena, const struct step_sample *step);

/* The same from the ranks' exits alone. There is no finding where none has failed, or the step was cancelled. */
struct diagnosis diagnose_exits(struct arena *arena, const struct step_sample *step);

bool exit_is_failure(const struct rank_exit *exit);
