/* What the parts of the RDMA decision share. */
#pragma once

#include "core/decide/decision.h"

struct rail_class {
    struct rail **rails;
    size_t count;
};

/* rails.c */
void find_rails(struct decision *decision);
const struct rdma_port *rail_port(const struct decision *decision, const struct rail *rail, size_t node);
const struct rail *rail_of_port(const struct decision *decision, size_t node, size_t port);
/* Whether UCX's list takes the port, by its own name or by its device's. */
bool ucx_list_allows_port(struct decision *decision, const char *list, const struct rdma_port *port);
const char *port_name(struct decision *decision, const struct rdma_port *port);

/* The fastest rails of one link layer, among those that the job's NCCL settings allow, or among all. */
struct rail_class best_rails(struct decision *decision, bool for_nccl);
const char *rail_names(struct decision *decision, const struct rail_class *class, size_t node);

/* losses.c: each adds its findings. */
void explain_lost_rails(struct decision *decision, const struct rail_class *class);
void explain_port(struct decision *decision, struct finding *finding, size_t node, size_t port);
void check_links(struct decision *decision, const struct rail_class *class);

/* settings.c */
void steer_rdma(struct decision *decision, const struct rail_class *class);
