/* The coordinator's state, shared by its phases. */
#pragma once

#include "core/decide/decide.h"
#include "core/exchange/request.h"
#include "core/exchange/roster.h"
#include "core/exchange/ticket.h"

struct coordinator {
    struct arena arena;
    struct loop loop;
    struct coordinator_request request;
    struct environment job;
    struct deadlines deadlines;
    struct secret secret;
    struct watch parent, interrupts;
    int64_t interrupted_ms;
    bool cancelled;
    struct roster roster;

    struct step step;
    struct map map;
    struct plan plan;
    struct arena plan_arena;
    bool lacks_wrapper;  /* then the plan says where */
    const char *trouble; /* set once comm-tune itself has failed */
};

/* Handles one event. False once the deadline has passed, or the launch was cancelled. */
bool coordinator_turn(struct coordinator *coordinator, int64_t deadline);

/* Waits one reply's time for every member, and gives up on those that stay silent. False on any trouble. */
bool coordinator_collect(struct coordinator *coordinator, bool (*has_answered)(const struct member *));

/* Opens the listener, and hands the ticket to the parent. */
bool coordinator_listen(struct coordinator *coordinator);
void send_trouble(const char *cause);

/* Leaves the plan in `plan`. False on any trouble. */
bool coordinator_prove(struct coordinator *coordinator);

/* Says in words which nodes failed to take part, and lists them. */
const char *describe_trouble(struct coordinator *coordinator, struct hostlist *nodes);

/* Asks the nodes that have not joined whether they have the launcher's wrapper. Returns a stop for those without. */
bool find_nodes_without_wrapper(struct coordinator *coordinator, int64_t deadline);
