/* What the parts of the RDMA plan share. */
#pragma once

#include "core/plan/planner.h"

struct rail_set {
    struct rail **rails;
    size_t count;
    enum rail_verdict *verdicts; /* for each of the plan's rails */
};

/* rails.c */
void find_rails(struct planner *planner);
const struct rdma_port *node_port(const struct planner *planner, size_t node, size_t port);
const struct rdma_port *rail_port(const struct planner *planner, const struct rail *rail, size_t node);
const struct rail *rail_of_port(const struct planner *planner, size_t node, size_t port);
const struct position *position_of_port(const struct planner *planner, size_t node, size_t port);     /* or NULL */
size_t port_at_position(const struct planner *planner, size_t node, const struct position *position); /* or NONE */
size_t first_node_out_of_position(const struct planner *planner, const struct rail *rail);            /* or NONE */
const char *port_name(struct planner *planner, const struct rdma_port *port);
const char *rail_names(struct planner *planner, const struct rail_set *set, size_t node);
/* Whether an outcome that `from` sent refers to ports that exist. */
bool outcome_is_valid(const struct planner *planner, size_t from, const struct rdma_outcome *outcome);

/* With the GIDs that the job would use. */
bool has_passed_between(const struct planner *planner, size_t low, size_t port, size_t high, size_t other);

/* The results of one port's probes. Only those to its own position count as failures. */
struct port_results {
    bool has_passed;
    size_t passed_peers, failed_peers; /* at its own position */
    const struct rdma_outcome *failure;
    size_t failure_from;
};

struct port_results results_of_port(const struct planner *planner, size_t node, size_t port);

/* wiring.c: what the probes between the first two nodes show. */
void find_fabrics(struct planner *planner);
bool spans_fabrics(const struct rail_set *set);
/* For a port that is on no rail: whether it failed to reach the set, and reached nothing that does. */
bool is_apart_from(const struct planner *planner, size_t node, size_t port, const struct rail_set *set);

/* choice.c: the compute rails, among those that the job's NCCL settings allow, or among all. */
struct rail_set choose_rails(struct planner *planner, bool for_nccl);

const char *verdict_text(enum rail_verdict verdict);

/* blame.c */
struct position_results {
    const struct position *position;
    size_t first, unused; /* the nodes whose port there is active but on no rail; without any, the rest is not set */
    bool any_passed, pair_passed, any_failed, has_dead_port;
};

struct position_results results_of_position(const struct planner *planner, const struct position *position);
bool port_is_unused(const struct planner *planner, size_t node, size_t port);
bool is_at_fault(const struct planner *planner, const struct position_results *all, size_t node);
void blame_marked(struct planner *planner, struct finding *finding, const bool *marked); /* by node */
struct fact failure_fact(struct planner *planner, size_t from, const struct rdma_outcome *outcome);
void explain_port(struct planner *planner, struct finding *finding, size_t node, size_t port);

/* losses.c */
void explain_lost_rails(struct planner *planner, const struct rail_set *set);
void explain_nccl_conflicts(struct planner *planner, const struct rail_set *nccl);

/* links.c */
void check_rdma_links(struct planner *planner, const struct rail_set *set);

/* settings.c */
void set_rdma_variables(struct planner *planner, const struct rail_set *set);

/* lists.c */
void check_nccl_list(struct planner *planner, const struct rail_set *nccl);
void check_ucx_list(struct planner *planner);
/* Whether UCX's list takes the port, by its own name or by its device's. */
bool ucx_list_allows_port(struct planner *planner, const char *list, const struct rdma_port *port);

/* libfabric.c */
void plan_libfabric(struct planner *planner);
