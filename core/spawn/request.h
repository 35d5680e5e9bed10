/* What the plugin or the launcher hands to the helper that it starts. Both sides come from one build. */
#pragma once

#include "core/config/options.h"
#include "core/config/policy.h"
#include "core/model/node/node_plan.h"
#include "core/slurm/srun_options.h"
#include "core/util/net/socket.h"

#include <limits.h>

/* The job's variables follow a request, each ended by a NUL. */
struct request_header {
    char version[24];
    uint32_t request_size, answer_size;
};

#define REQUEST_HEADER(type) ((struct request_header){COMM_TUNE_VERSION, sizeof(type), sizeof(struct node_plan)})

/* What starts the tasks, under the launcher. The plugin has none. */
enum starter { STARTER_NONE, STARTER_SRUN, STARTER_MPIRUN };

/*
 * A step that waits in slurmstepd cannot be ended, and after `unkillable_ms` of that Slurm drains the node. So these
 * are the shares of it, in percent, at which the probes, the coordinator and then slurmstepd give up. It is 0
 * elsewhere.
 */
enum { PROBES_SHARE = 50, COORDINATOR_SHARE = 75, STEPD_SHARE = 90 };

struct coordinator_request {
    struct request_header header;
    struct job_config job_config;
    struct binding_options binding_options;
    struct port_range ports; /* SrunPortRange */
    uint32_t node_count;     /* 0 where it is not known yet */
    uint32_t unkillable_ms;
    enum starter starter;
    bool is_check;
    char starter_path[PATH_MAX], wrapper_path[PATH_MAX];
};

enum { MAX_COMMAND_SIZE = 16384 };

struct agent_request {
    struct request_header header;
    char node[256];
    uint32_t job_id, step_id;
    uint32_t port_offset; /* tells steps apart that have no numbers */
    uint32_t first_rank, world_size;
    bool is_part;                   /* of a heterogeneous step, so that first_rank does not order the nodes */
    char command[MAX_COMMAND_SIZE]; /* the program and as many of its arguments as fit, each ended by a NUL */
    uint32_t argument_count;
    uint32_t unkillable_ms;
    bool program_is_missing;
    bool is_check; /* so the agent may take as long as it stays alive; never set in slurmstepd */
    struct share share;
};

/* An agent shows that it is alive by a byte on its link at least this often. */
enum { HEARTBEAT_MS = 500 };
