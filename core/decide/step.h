/* Everything that is known about a step: the input of the decide stage. */
#pragma once

#include "core/base/hostlist.h"
#include "core/base/options.h"
#include "core/base/wishes.h"
#include "core/policy/profile.h"
#include "core/prove/evidence.h"
#include "core/survey/layout.h"

struct node {
    uint32_t first_rank, tasks;
    struct survey survey;
    struct layout layout;
    struct evidence evidence;
};

struct step {
    struct options options;
    struct profile profile;
    struct wishes wishes;
    bool by_launcher;
    uint32_t job_id, step_id;
    uint32_t timeout_ms; /* how long the probes may take */
    uint32_t probed_ms;  /* how long they have taken */
    struct node *nodes;  /* in the order of their ranks */
    size_t node_count;
};
