/* What the parts of the RDMA plan share. */
#pragma once

#include "core/plan/planner.h"

struct rail_set {
    struct rail **rails;
    size_t count;
};

/* rails.c */
void find_rails(struct planner *planner);
const struct rdma_port *rail_port(const struct planner *planner, const struct rail *rail, size_t node);
const struct rail *rail_of_port(const struct planner *planner, size_t node, size_t port);
/* Whether UCX's list takes the port, by its own name or by its device's. */
bool ucx_list_allows_port(struct planner *planner, const char *list, const struct rdma_port *port);
const char *port_name(struct planner *planner, const struct rdma_port *port);

/* The fastest rails of one link layer, among those that the job's NCCL settings allow, or among all. */
struct rail_set best_rails(struct planner *planner, bool for_nccl);
const char *rail_names(struct planner *planner, const struct rail_set *set, size_t node);

/* losses.c: each adds its findings. */
void explain_lost_rails(struct planner *planner, const struct rail_set *set);
void explain_port(struct planner *planner, struct finding *finding, size_t node, size_t port);
void check_rdma_links(struct planner *planner, const struct rail_set *set);

/* settings.c */
void set_rdma_variables(struct planner *planner, const struct rail_set *set);
