/* libibverbs, loaded at run time, and one reliable connection made with it. Any call may block, so only chores make
 * them. */
#pragma once

#include "core/model/inventory.h"
#include "core/model/probe.h"
#include "core/runtime/arena.h"

#include <infiniband/verbs.h>

/* An open device for each port of the survey, where one could be opened. They stay open until the process ends. */
struct verbs_port {
    struct ibv_context *context;
    struct ibv_pd *domain;
    uint8_t number;
    uint16_t lid;
    enum ibv_mtu mtu;
    bool ethernet;
};

/* Returns an entry for each port, and adds each one's MTU to the survey. */
struct verbs_port *verbs_open(struct arena *arena, struct rdma_inventory *rdma);

/* What the job's own traffic will carry. */
struct verbs_class {
    uint8_t traffic_class, service_level;
    uint16_t pkey_index;
    uint8_t slowness; /* doubles the time before a packet is sent again, this many times */
};

/* What the other end needs to know, in network byte order. */
struct verbs_address {
    uint32_t queue_pair, lid, mtu;
    uint8_t gid[16];
    uint32_t buffer_high, buffer_low, key; /* only of a link that streams */
};

/* Several full packets at the largest MTU. */
enum { RDMA_MESSAGE_SIZE = 4 * 4096 };

/* How many writes a link that streams may have under way. */
enum { WRITE_DEPTH = 64 };

struct verbs_link {
    const struct verbs_port *port;
    uint8_t gid_index;
    bool streams; /* the other end may write to its buffers */
    struct ibv_cq *completions;
    struct ibv_qp *queue_pair;
    struct ibv_mr *region;
    uint8_t *received, *sent;
    struct call_error error;
};

bool verbs_link_open(struct verbs_link *link, const struct verbs_class *class, struct verbs_address *own);

/* Returns 0 or an errno. On RoCE it waits for ARP. */
int verbs_link_connect(struct verbs_link *link, const struct verbs_class *class, const struct verbs_address *peer);
bool verbs_link_send(struct verbs_link *link);

/* The last of them makes a completion. */
bool verbs_link_write(struct verbs_link *link, const struct verbs_address *peer, size_t count, uint32_t size);

enum arrival { ARRIVAL_NOT_YET, ARRIVAL_DONE, ARRIVAL_FAILED };
enum arrival verbs_link_poll(struct verbs_link *link);
void verbs_link_close(struct verbs_link *link);
