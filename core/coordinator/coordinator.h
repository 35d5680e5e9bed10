/* The coordinator's state, shared by its phases. */
#pragma once

#include "core/base/text.h"
#include "core/coordinator/roster.h"
#include "core/examine/verdict.h"
#include "core/exchange/request.h"
#include "core/exchange/ticket.h"

struct coordinator {
    struct arena arena;
    struct loop loop;
    struct coordinator_request request;
    struct text ticket; /* "NAME=value" entries, each ended by a NUL, and then an empty one */
    struct deadlines deadlines;
    struct secret secret;
    struct watch parent, interrupts;
    int64_t began_ms; /* when the first node joined */
    int64_t ends_ms;  /* when it must have a verdict, whatever the other deadlines are */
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

/* The caller fills in the request. This opens the port, and writes the ticket. */
bool coordinator_open(struct coordinator *coordinator, struct error *error);
void coordinator_close(struct coordinator *coordinator);

/* A handler for the two watches. */
void coordinator_cancel(void *context);

/* Handles one event. False once the deadline has passed, or the launch was cancelled. */
bool coordinator_turn(struct coordinator *coordinator, int64_t deadline);

/* Waits one reply's time for every member, and gives up on those that stay silent. False on any trouble. */
bool coordinator_collect(struct coordinator *coordinator, bool (*has_answered)(const struct member *));

bool coordinator_listen(struct coordinator *coordinator, struct error *error);

/* The first waits for the nodes, and then does the second: it makes the step and its map from their surveys. */
bool coordinator_gather(struct coordinator *coordinator);
bool coordinator_draw_step(struct coordinator *coordinator);

/* Leaves the plan in `plan`. False on any trouble. */
bool coordinator_prove(struct coordinator *coordinator);

/* Says in words which nodes failed to take part, and lists them. */
const char *describe_trouble(struct coordinator *coordinator, struct hostlist *nodes);

/* Asks the nodes that have not joined whether they have the launcher's wrapper. Returns a stop for those without. */
bool find_nodes_without_wrapper(struct coordinator *coordinator, int64_t deadline);

struct hostlist missing_nodes(struct coordinator *coordinator);

/* Lets every agent's tasks start untouched. */
void coordinator_dismiss(struct coordinator *coordinator);

/* check.c. The first gathers and proves, and is false only where no plan came of it. */
bool coordinator_prove_survivors(struct coordinator *coordinator, struct casualties *casualties);
void coordinator_note_casualties(struct coordinator *coordinator, struct casualties *casualties);
bool coordinator_measure(void *context, struct examination *examination, const struct slot *slot);
json_t *coordinator_ask_placement(struct coordinator *coordinator);
