/*
 * The messages between an agent and the coordinator, in order:
 *
 *   agent:        join, inventory     results (once settled, or on poll)     ready         receipt
 *   coordinator:                 probe, poll...                       proposal     verdict         done
 *
 * `resources` follows the inventory when the topology has been read, at any time before the proposal.
 * If some node does not join, the coordinator asks `who` should have, and gets `nodes`.
 * `check` has no proposal. It sends `measure` and gets a `measurement`, asks for the `placement`, and may probe again.
 * Under scope=job, the job's session has no proposal either. It sends `idle`, and probes again for each step.
 * An agent may send `trace` or `fault` at any time, and the coordinator `verdict`. `join`, `fault`, `verdict` and
 * `done` are the same in every release, so that two releases can agree to start the job without checks.
 */
#pragma once

#include "core/model/plan.h"
#include "core/model/probe.h"
#include "core/runtime/record.h"
#include "core/util/os/environment.h"

extern const uint32_t protocol_version;

struct join {
    uint32_t protocol;
    const char *release;
    const char *node;
    uint32_t first_rank, tasks, world_size;
    uint32_t job_id, step_id;
};

/* The node itself, and then its peers. */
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

/* A request with no stream only checks that the agent is alive. */
struct bandwidth_test_message {
    uint32_t slot;
    uint32_t slot_ms; /* the longest that any node's request can take */
    struct link_test_request request;
};

struct measurement_message {
    uint32_t slot;
    struct measurement measurement;
};

extern const struct field bandwidth_test_message_fields[], measurement_message_fields[];
extern const struct field join_fields[], peer_info_fields[], peer_list_fields[], results_message_fields[],
    probe_results_fields[], proposal_fields[];

/* Reads the request that the plugin or the launcher gave to this process (core/spawn/request.h). */
bool request_read(struct arena *arena, void *request, size_t request_size, struct environment *job,
                  struct error *error);
