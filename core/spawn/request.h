/* What the plugin or the launcher hands to the helper that it starts. Both sides come from one build. */
#pragma once

#include "core/config/options.h"
#include "core/config/policy.h"
#include "core/model/node/node_plan.h"
#include "core/slurm/srun_options.h"
#include "core/util/net/socket.h"

#include <limits.h>
#include <sys/types.h>

/* The job's variables follow a request, each ended by a NUL. */
struct request_header {
    char version[24];
    uint32_t request_size, answer_size;
};

#define REQUEST_HEADER(type) ((struct request_header){COMM_TUNE_VERSION, sizeof(type), sizeof(struct node_plan)})

/* What starts the tasks, under the launcher. The plugin has none. */
enum starter { STARTER_NONE, STARTER_SRUN, STARTER_MPIRUN };

struct coordinator_request {
    struct request_header header;
    struct job_config job_config;
    struct binding_options binding_options;
    struct port_range ports; /* SrunPortRange */
    uint32_t node_count;     /* 0 where it is not known yet */
    enum starter starter;
    bool is_check;
    char starter_path[PATH_MAX], wrapper_path[PATH_MAX];
};

enum { MAX_COMMAND_SIZE = 16384 };

/* A task keeps its pid when it executes the program. */
struct local_task {
    pid_t pid;
    uint32_t rank;
};

struct agent_request {
    struct request_header header;
    char node[256];
    uint32_t job_id, step_id;
    char socket_name[33]; /* that of struct task_setup */
    uint32_t port_offset; /* tells steps apart that have no numbers */
    uint32_t first_rank, world_size;

    char command[MAX_COMMAND_SIZE]; /* the program and as many of its arguments as fit, each ended by a NUL */
    uint32_t argument_count;
    bool program_is_missing;
    struct share share;
    struct local_task tasks[MAX_TASKS_PER_NODE]; /* `share.tasks` of them */
};

/* Each message from an agent to its task starts with one of these bytes. The agent closes the link to release it. */
enum link_message { LINK_HEARTBEAT, LINK_PLAN };

enum { HEARTBEAT_MS = 500 };

/* For `kill=`, the coordinator sends this byte to its parent. That sends srun or mpirun SIGTERM, waits this long at
 * most, and exits with this status (EX_SOFTWARE). */
enum { LINK_END_STEP = 'K', END_STEP_MS = 10000, EXIT_ENDED_BY_WATCH = 70 };

/* The launcher sends this byte to the coordinator where srun or mpirun has failed, and was not told to end. */
enum { LINK_STEP_FAILED = 'F' };
