/* The coordinator's state, shared by its phases. */
#pragma once

#include "core/check/verdict.h"
#include "core/coordinator/watch/watch.h"
#include "core/plan/plan.h"
#include "core/report/finding/text.h"
#include "core/rpc/server.h"
#include "core/runtime/text.h"
#include "core/runtime/trace.h"
#include "core/spawn/request.h"
#include "core/spawn/session_env.h"

/* What one agent has sent. */
struct node_state {
    struct member member;
    bool has_inventory, has_resources;
    struct inventory inventory;
    struct resources resources;
    struct results_message results;
    struct arena results_arena;
    struct measurement_message measurement;
    struct node_watch watch;
};

#define NODE_STATE(member) ((struct node_state *)(member))
#define COORDINATOR_OF(member) ((struct coordinator *)(member)->server->context)

struct coordinator {
    struct arena arena;
    struct loop loop;
    struct coordinator_request request;
    struct text session_env; /* "NAME=value" entries, each ended by a NUL, and then an empty one */
    struct deadlines deadlines;
    struct secret secret;
    struct watch parent, interrupts;
    struct watch port_timer;
    int64_t began_ms;    /* when the first node joined */
    int64_t complete_ms; /* and the last; 0 if some never did */
    int64_t interrupted_ms;
    bool cancelled;
    struct server server;
    bool takes_results;
    bool plan_is_stale; /* results or resources have come since it was made */
    uint32_t poll, slot;
    json_t *placement; /* once an agent has been asked for it */
    json_t *snapshot;  /* the first node's topology, for a capture */

    struct step_watch watch;
    struct step step;
    struct targets targets;
    struct plan plan;
    struct arena plan_arena;
    bool lacks_installation; /* then the plan says where */
    const char *failure;     /* set once comm-tune itself has failed */
};

/* The caller fills in the request. This opens the port, and writes the session variables. */
bool coordinator_open(struct coordinator *coordinator, struct error *error);
void coordinator_close(struct coordinator *coordinator);

/* port.c. An agent tries the second port, if there is one, where the first does not answer. */
struct session_ports {
    uint16_t first, second;
};

bool coordinator_listen(struct coordinator *coordinator, struct session_ports *ports, struct error *error);
/* Whether one more srun could take ports that another needs. */
bool srun_ports_are_scarce(const struct coordinator_request *request);

/* Writes the capture and the report, prints the message and logs the findings. A write that stalls goes on in the
 * background. */
void coordinator_publish(struct coordinator *coordinator, bool silent);
void coordinator_write_capture(struct coordinator *coordinator);
void coordinator_print(struct coordinator *coordinator, const char *text);
/* Logs a fault of the running step, and writes the report again with it as the first finding. */
void coordinator_record_fault(struct coordinator *coordinator, struct finding *fault);

/* A callback for `parent` and `interrupts`. */
void coordinator_cancel(void *context);

/* The first waits for the nodes, and then does the second: it makes the step and its probe targets from their
 * inventories. */
bool coordinator_gather(struct coordinator *coordinator);
bool coordinator_build_step(struct coordinator *coordinator);

/* Leaves the plan in `plan`. False if a node or comm-tune itself failed. */
bool coordinator_probe(struct coordinator *coordinator);
/* To all nodes, or with `probers` to those marked there. */
void coordinator_send_peer_lists(struct coordinator *coordinator, const bool *probers);

/* Has only the nodes marked in `probers` probe again. True if they find no fault that the plan does not know. */
bool coordinator_confirm_results(struct coordinator *coordinator, const bool *probers);

/* job/client.c. Fills in `step.job`, where the job has more nodes than the step. */
void coordinator_ask_job(struct coordinator *coordinator);

/* Describes which nodes failed to take part, and lists them. */
const char *describe_launch_failure(struct coordinator *coordinator, struct strings *nodes);
/* Whether each of those nodes has reported that itself. A node that is only missing or silent may be healthy. */
bool agents_failed_to_start(const struct coordinator *coordinator);

/* Waits for the joins to stop. True, with a plan that says so, where missing nodes lack the plugin or the wrapper. */
bool find_missing_installation(struct coordinator *coordinator, int64_t deadline);

struct strings missing_nodes(struct coordinator *coordinator);

/* Lets every agent's tasks start without checks or tuning. */
void coordinator_release_agents(struct coordinator *coordinator);

/* check.c. The first gathers and probes, and is false only if there is no plan. */
bool coordinator_probe_remaining(struct coordinator *coordinator, struct failed_nodes *failed_nodes);
void coordinator_list_failed_nodes(struct coordinator *coordinator, struct failed_nodes *failed_nodes);
bool coordinator_measure(void *context, struct check *check, const struct slot *slot);
json_t *coordinator_ask_placement(struct coordinator *coordinator);

int coordinator_main(void);
int job_coordinator_main(void);
