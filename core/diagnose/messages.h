/*
 * The messages of `watch` and `why`. After the coordinator's `watch`, an agent sends its `status` once a period, a
 * `sample` when its ranks change, each `exit`, `signalled` if Slurm signals the step, and `finished` after its last
 * task. On suspicion the coordinator asks for a `sample` with stacks, or for `ras`. A fresh `probe` ends with
 * `stop_probes`.
 */
#pragma once

#include "core/diagnose/stacks/stacks.h"

struct watch_message {
    uint32_t job; /* for `why`; 0 stands for the agent's own step */
    uint32_t period_ms;
};

struct status_message {
    uint32_t quiet_ms;
    bool has_stopped_process;
    bool refuses_probes; /* the job may need every port of its range */
};

struct sample_request {
    uint32_t round; /* the answer repeats it */
    struct stack_request stacks;
};

extern const struct field watch_message_fields[], status_message_fields[], sample_request_fields[];
