/* The agent's state, shared by its phases. */
#pragma once

#include "core/exchange/channel.h"
#include "core/exchange/messages.h"
#include "core/exchange/request.h"
#include "core/exchange/ticket.h"
#include "core/place/place.h"
#include "core/prove/prover.h"
#include "core/prove/responder.h"
#include "core/survey/survey.h"

struct layout_chore {
    struct chore chore;
    int64_t deadline; /* 0 once the result, or the lack of it, has been reported */
    bool usable;
    /* These belong to the chore's thread until it is done. */
    struct arena arena;
    struct machine *machine;
    struct layout result;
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

    struct survey survey;
    struct layout_chore layout;
    const struct verbs_port *verbs_ports;
    int probe_listener, master_listener;
    struct prover *prover; /* a new one for each set of cards, since trials may still point into the old */
    struct responder responder;
    bool probing;

    struct node_plan *answer;
};

/* Surveys the node, and opens the ports that its peers will probe. */
bool agent_survey(struct agent *agent, struct error *error);

void agent_survey_rdma(struct agent *agent);
void agent_prepare_rails(struct agent *agent, struct rail_prover *rails);

void agent_start_layout(struct agent *agent);

/* Sends the layout once, when it is there or overdue. */
void agent_report_layout(struct agent *agent);
void agent_store_layout(struct agent *agent, const struct proposal *proposal);

/* How the tasks would be placed, once the layout has its machine. */
struct place_request agent_place_request(const struct agent *agent);

/* For `check`. */
void agent_gauge(struct agent *agent, const struct gauge_message *message);
void agent_answer_gauge(struct agent *agent, int fd);
void agent_send_placement(struct agent *agent);
