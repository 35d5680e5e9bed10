/* The agent's state, shared by its phases. */
#pragma once

#include "core/bind/place.h"
#include "core/inventory/inventory.h"
#include "core/inventory/resources.h"
#include "core/probe/prober.h"
#include "core/probe/responder.h"
#include "core/rpc/client.h"
#include "core/runtime/text.h"
#include "core/runtime/trace.h"
#include "core/spawn/request.h"
#include "core/spawn/session_env.h"
#include "core/util/os/task_files.h"

struct resources_worker {
    struct loop_worker worker;
    int64_t deadline; /* 0 once the result, or the lack of it, has been reported */
    bool usable;
    /* These belong to the worker's thread until it is done. */
    struct arena arena;
    struct machine *machine;
    struct resources result;
};

struct agent {
    struct arena arena;
    struct loop loop;
    struct agent_request request;
    struct environment job;
    struct deadlines deadlines;
    struct secret secret;
    struct watch heartbeat;
    struct client client;

    struct strings assigned_names; /* of the variables that the command itself sets */
    struct inventory inventory;
    const struct apptainer *apptainer; /* NULL unless the tasks start it */
    struct file_reader *file_readers;
    const char *linked_libraries; /* the program's, in a step of several nodes */
    struct resources_worker resources;
    int probe_fd, master_fd;
    struct prober *prober; /* a new one for each list of peers, since RDMA probes may still point into the old */
    struct arena probe_arenas[2];
    struct responder responder;
    bool probing, reported_settled;
    json_t *reported; /* the last results that were sent */
    uint32_t poll;

    struct node_plan *answer;
    struct node_watcher *watcher; /* under `watch` and `why` */
};

/* Reads the node's inventory, and opens the ports that its peers will probe. */
bool agent_read_inventory(struct agent *agent, struct error *error);

/* container.c. The first comes before any file or variable of the job is read, and the second after its settings. */
void agent_find_container(struct agent *agent);
void agent_add_origins(struct agent *agent);

/* The variables that the program will see. */
const struct environment *agent_program_variables(const struct agent *agent);

/* For a worker. After the second, it finds files as the program will, until it calls set_thread_task_root(NULL). */
struct program agent_inspect_program(const struct agent *agent, struct arena *arena);
void agent_use_program_files(const struct agent *agent);

void agent_read_files(struct agent *agent);
void agent_free_files(struct agent *agent);

void agent_read_rendezvous(struct agent *agent);
/* command.c: before the job's settings are read, and after. */
void agent_apply_command(struct agent *agent);
void agent_lock_exclusions(struct agent *agent);

void agent_prepare_libfabric(struct agent *agent); /* before any thread starts */
void agent_read_rdma(struct agent *agent);
void agent_prepare_link_tests(struct agent *agent);

struct strings agent_command(const struct agent *agent, struct arena *arena);
void agent_start_resources(struct agent *agent);

/* Sends the resources once, when they have been read or are overdue. */
void agent_report_resources(struct agent *agent);
void agent_store_resources(struct agent *agent, const struct proposal *proposal);

/* How the tasks would be placed, once the topology has been read. */
struct place_request agent_place_request(const struct agent *agent);

void agent_stop_probes(struct agent *agent);
/* Sends the probes' results once they are settled. */
void agent_report_probes(struct agent *agent);

/* watch.c: the handlers for `watch` and `why`. */
void agent_take_watch(void *context, const json_t *message);
void agent_take_sample(void *context, const json_t *message);
void agent_take_ras(void *context, const json_t *message);
void agent_take_stop_probes(void *context, const json_t *message);
/* Both do nothing in a step that is not watched. The first opens the port again, for fresh probes. */
void agent_keep_probe_port(struct agent *agent);
void agent_watch_step(struct agent *agent);

/* The handlers for `check`. */
void agent_take_measure(void *context, const json_t *message);
void agent_take_placement(void *context, const json_t *message);

int agent_main(void);
