/*
 * What an agent and the coordinator say to each other, in order:
 *
 *   agent:        join, survey      evidence (once settled, or on poll)   ready           receipt
 *   coordinator:       cards, probe, poll...                    proposal     verdict           done
 *
 * `layout` follows the survey when the topology has been read, at any time before the proposal.
 * Where some node does not join, the coordinator asks `who` should have, and gets `nodes`.
 * `check` has no proposal. It sends `gauge` and gets a `reading`, asks for the `placement`, and may send cards again.
 * An agent may send `fault` at any time, and the coordinator `verdict`. Those two and `join` are the same in every
 * release, so that two releases can agree to leave the job alone.
 */
#pragma once

#include "core/model/plan.h"
#include "core/probe/bandwidth.h"
#include "core/runtime/record.h"

extern const uint32_t protocol_version;

struct join {
    uint32_t protocol;
    const char *release;
    const char *node;
    uint32_t first_rank, tasks, world_size;
    uint32_t job_id, step_id;
};

/* The node's own card, and then its peers'. */
struct peer_list {
    struct peer_info *items;
    size_t count;
};

struct results_message {
    struct probe_results probe_results;
    uint32_t poll; /* the last one that the agent has seen; `same` holds only this, where nothing is new */
    bool settled;
};

struct proposal {
    enum outcome outcome;
    struct node_variables node;
    bool torch;
    struct binding_plan binding_plan;
    struct limit_plan limit_plan;
};

/* An order with no stream only asks for a sign of life. */
struct bandwidth_test_message {
    uint32_t slot;
    uint32_t slot_ms; /* the longest that any node's order can take */
    struct bandwidth_test_order order;
};

struct measurement_message {
    uint32_t slot;
    struct measurement measurement;
};

extern const struct field bandwidth_test_message_fields[], measurement_message_fields[];
extern const struct field join_fields[], peer_info_fields[], peer_list_fields[], results_message_fields[],
    proposal_fields[];
