/* The coordinator's state, shared by its phases. */
#pragma once

#include "core/check/verdict.h"
#include "core/rpc/server.h"
#include "core/runtime/text.h"
#include "core/spawn/request.h"
#include "core/spawn/session_env.h"

struct coordinator {
    struct arena arena;
    struct loop loop;
    struct coordinator_request request;
    struct text session_env; /* "NAME=value" entries, each ended by a NUL, and then an empty one */
    struct deadlines deadlines;
    struct secret secret;
    struct watch parent, interrupts;
    int64_t began_ms; /* when the first node joined */
    int64_t ends_ms;  /* when it must have a verdict, whatever the other deadlines are */
    int64_t interrupted_ms;
    bool cancelled;
    struct server server;

    struct step step;
    struct targets targets;
    struct plan plan;
    struct arena plan_arena;
    bool lacks_wrapper;  /* then the plan says where */
    const char *failure; /* set once comm-tune itself has failed */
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
bool coordinator_build_step(struct coordinator *coordinator);

/* Leaves the plan in `plan`. False on any trouble. */
bool coordinator_probe(struct coordinator *coordinator);

/* Says in words which nodes failed to take part, and lists them. */
const char *describe_launch_failure(struct coordinator *coordinator, struct strings *nodes);

/* Asks the nodes that have not joined whether they have the launcher's wrapper. Returns a stop for those without. */
bool find_nodes_without_wrapper(struct coordinator *coordinator, int64_t deadline);

struct strings missing_nodes(struct coordinator *coordinator);

/* Lets every agent's tasks start untouched. */
void coordinator_dismiss(struct coordinator *coordinator);

/* check.c. The first gathers and proves, and is false only where no plan came of it. */
bool coordinator_probe_survivors(struct coordinator *coordinator, struct failed_nodes *failed_nodes);
void coordinator_list_failed_nodes(struct coordinator *coordinator, struct failed_nodes *failed_nodes);
bool coordinator_measure(void *context, struct check *check, const struct slot *slot);
json_t *coordinator_ask_placement(struct coordinator *coordinator);

int coordinator_main(void);
