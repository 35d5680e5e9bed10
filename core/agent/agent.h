/* The agent's state, shared by its phases. */
#pragma once

#include "core/bind/place.h"
#include "core/inventory/inventory.h"
#include "core/inventory/resources.h"
#include "core/probe/prober.h"
#include "core/probe/responder.h"
#include "core/rpc/channel.h"
#include "core/rpc/messages.h"
#include "core/runtime/text.h"
#include "core/spawn/request.h"
#include "core/spawn/session_env.h"

struct resources_worker {
    struct loop_worker worker;
    int64_t deadline; /* 0 once the result, or the lack of it, has been reported */
    bool usable;
    /* These belong to the chore's thread until it is done. */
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
    struct channel *channel;

    struct inventory inventory;
    struct resources_worker resources;
    const struct verbs_port *verbs_ports;
    int probe_fd, master_fd;
    struct prober *prober; /* a new one for each set of cards, since trials may still point into the old */
    struct responder responder;
    bool probing;

    struct node_plan *answer;
};

/* Surveys the node, and opens the ports that its peers will probe. */
bool agent_read_inventory(struct agent *agent, struct error *error);

void agent_read_rdma(struct agent *agent);
void agent_prepare_rails(struct agent *agent, struct rail_prober *rails);

void agent_start_resources(struct agent *agent);

/* Sends the layout once, when it is there or overdue. */
void agent_report_resources(struct agent *agent);
void agent_store_resources(struct agent *agent, const struct proposal *proposal);

/* How the tasks would be placed, once the layout has its machine. */
struct place_request agent_place_request(const struct agent *agent);

/* For `check`. */
void agent_bandwidth_test(struct agent *agent, const struct bandwidth_test_message *message);
void agent_answer_bandwidth_test(struct agent *agent, int fd);
void agent_send_placement(struct agent *agent);

int agent_main(void);
