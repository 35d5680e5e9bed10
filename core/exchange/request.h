/* What the plugin or the launcher hands to the helper that it starts. Both sides come from one build. */
#pragma once

#include "core/apply/node_plan.h"
#include "core/base/options.h"
#include "core/base/socket.h"
#include "core/base/wishes.h"

/* Behind a request come the job's variables, each ended by a NUL. */
struct request_header {
    char version[24];
    uint32_t request_size, answer_size;
};

#define REQUEST_HEADER(type)                                      \
    {                                                             \
        COMM_TUNE_VERSION, sizeof(type), sizeof(struct node_plan) \
    }

struct coordinator_request {
    struct request_header header;
    struct options options;
    struct wishes wishes;
    uint32_t job_id, step_id;
    struct port_range ports;
};

struct agent_request {
    struct request_header header;
    char node[256];
    uint32_t job_id, step_id;
    uint32_t first_rank, world_size;
    struct share share;
};

/* An agent shows that it is alive by a byte on its link at least this often. */
enum { HEARTBEAT_MS = 500 };
