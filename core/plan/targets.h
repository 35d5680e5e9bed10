/* Which addresses of the nodes belong together, and which are worth a probe. This is computed before any probe is sent.
 */
#pragma once

#include "core/model/plan.h"
#include "core/plan/rdma/targets.h"

enum endpoint_status {
    ENDPOINT_PROBED,
    ENDPOINT_UNTESTED,  /* link-local, or past the limit */
    ENDPOINT_FORBIDDEN, /* by the site, and so not tested either */
    ENDPOINT_LOOPBACK,  /* this and the rest cannot work, and need no probe */
    ENDPOINT_NO_CARRIER,
    ENDPOINT_DUPLICATE,
};

struct endpoint_target {
    enum endpoint_status status;
    size_t network; /* or NONE */
    size_t twin;    /* of a duplicate: another node with the same address */
};

struct targets {
    struct endpoint_target **endpoints; /* by node, then by endpoint */
    size_t **networks;                  /* by network, then by node: the endpoint that is on it */
    size_t network_count;
    struct rdma_targets rails;
    bool one_host; /* no traffic leaves the host, so there is nothing to probe */
};

struct targets find_targets(struct arena *arena, const struct step *step);
struct peer_info targets_peer_info(struct arena *arena, const struct step *step, const struct targets *targets,
                                   size_t node);

bool is_untested(const struct endpoint_target *target);
