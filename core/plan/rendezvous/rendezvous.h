/* The checks of a framework's rendezvous. A default that fails is replaced, and the job's own value is reported. */
#pragma once

#include "core/plan/planner.h"

struct rendezvous_fault {
    enum finding_kind kind;
    struct fact summary, detail;
    const struct parameter *parameter; /* the one to correct, if any */
    size_t node;                       /* or NONE */
    enum use use;
    bool provisional;
};

struct rendezvous_plan {
    struct planner *planner;
    const struct rendezvous *first; /* the first node's */
    const struct network *network;  /* for the addresses that comm-tune sets; NULL where none was chosen */
    bool is_complete;               /* all that must meet are in this step */
    bool names_fail;

    size_t server;   /* the node that opens the port, or NONE */
    size_t endpoint; /* the server's address that the others connect to, or NONE */
    bool replaces_address, replaces_port;
    struct rendezvous_fault fault; /* one mistake fails several checks, so only one is reported */
};

const struct rendezvous *node_rendezvous(const struct rendezvous_plan *plan, size_t node);
bool on_same_host(const struct rendezvous_plan *plan, size_t node, size_t other);

/* How sure a failure is that rests on this parameter. */
enum use parameter_use(const struct parameter *parameter);
void add_fault(struct rendezvous_plan *plan, struct rendezvous_fault fault);

/* An address of the node that passed its probes. */
const char *working_address(const struct rendezvous_plan *plan, size_t node);
const char *bracketed(const struct rendezvous_plan *plan, const char *host); /* if it is an IPv6 address */

/* counts.c */
void check_tasks_per_node(struct rendezvous_plan *plan);
void check_node_ranks(struct rendezvous_plan *plan);
void check_node_count(struct rendezvous_plan *plan);

/* address.c */
void check_address(struct rendezvous_plan *plan);
void check_server_config(struct rendezvous_plan *plan);

/* port.c. The second gives a port of the node that is free and that the others can reach. */
void check_port(struct rendezvous_plan *plan);
uint16_t working_port(struct rendezvous_plan *plan, size_t node, size_t endpoint);

/* names.c */
bool check_names(struct planner *planner);
void check_own_addresses(struct rendezvous_plan *plan);
void check_loopback_names(struct rendezvous_plan *plan);

/* variables/torch.c */
void set_torch_variables(struct rendezvous_plan *plan);
