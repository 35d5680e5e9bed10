/*
 * What an agent and the coordinator say to each other, in order:
 *
 *   agent:        join, survey      evidence (once settled, or on poll)   ready           receipt
 *   coordinator:       card..., probe, poll...                    proposal     verdict           done
 *
 * `layout` follows the survey when the topology has been read, at any time before the proposal.
 * Where some node does not join, the coordinator asks `who` should have, and gets `nodes`.
 * An agent may send `fault` at any time, and the coordinator `verdict`. Those two and `join` are the same in every
 * release, so that two releases can agree to leave the job alone.
 */
#pragma once

#include "core/base/record.h"
#include "core/decide/plan.h"

extern const uint32_t protocol_version;

struct join {
    uint32_t protocol;
    const char *release;
    const char *node;
    uint32_t first_rank, tasks, world_size;
    uint32_t job_id, step_id;
};

struct evidence_message {
    struct evidence evidence;
    uint32_t poll; /* the last one that the agent has seen */
    bool settled;
};

struct proposal {
    enum outcome outcome;
    struct node_variables node;
    bool torch;
    struct placing placing;
    struct raising raising;
};

extern const struct field join_fields[], card_fields[], evidence_message_fields[], proposal_fields[];
