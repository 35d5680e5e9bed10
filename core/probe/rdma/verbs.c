#include "core/probe/rdma/verbs.h"

#include "core/util/string.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

/* verbs.h hides these two behind macros. */
#undef ibv_query_port
#undef ibv_reg_mr

/* clang-format off */
#define VERBS(X) \
    X(ibv_get_device_list) X(ibv_free_device_list) X(ibv_open_device) X(ibv_alloc_pd) X(ibv_query_port) \
    X(ibv_query_gid) X(ibv_create_cq) X(ibv_destroy_cq) X(ibv_create_qp) X(ibv_modify_qp) X(ibv_destroy_qp) \
    X(ibv_reg_mr) X(ibv_dereg_mr) X(ibv_wc_status_str)
/* clang-format on */

static struct {
#define DECLARE(name) __typeof__(name) *(name);
    VERBS(DECLARE)
} verbs;

static bool load(void)
{
    void *library = dlopen("libibverbs.so.1", RTLD_NOW);

#define AND_LOAD(name) &&(verbs.name = dlsym(library, #name))
    return library VERBS(AND_LOAD);
}

static void open_port(struct ibv_device **devices, struct rdma_port *listed, struct verbs_port *port)
{
    struct ibv_port_attr attributes = {0};

    while (devices && *devices && !streq((*devices)->name, listed->device))
        devices++;
    struct ibv_context *context = devices && *devices ? verbs.ibv_open_device(*devices) : NULL;
    if (!context || verbs.ibv_query_port(context, listed->number, (struct _compat_ibv_port_attr *)&attributes) != 0)
        return;
    *port = (struct verbs_port){context,        verbs.ibv_alloc_pd(context), listed->number,
                                attributes.lid, attributes.active_mtu,       listed->link_layer == LINK_ETHERNET};
    listed->mtu = 128U << attributes.active_mtu;
}

struct verbs_port *verbs_open(struct arena *arena, struct rdma_inventory *rdma)
{
    struct verbs_port *ports = ARENA_NEW(arena, struct verbs_port, rdma->port_count);
    struct rlimit locked;
    bool any = false;

    if (getrlimit(RLIMIT_MEMLOCK, &locked) == 0)
        setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){locked.rlim_max, locked.rlim_max});
    if (!load()) {
        rdma->lacks_verbs = true;
        rdma->untested = "libibverbs.so.1 is missing";
        return ports;
    }
    struct ibv_device **devices = verbs.ibv_get_device_list(NULL);
    for (size_t i = 0; i < rdma->port_count; i++) {
        if (port_is_active(&rdma->ports[i]))
            open_port(devices, &rdma->ports[i], &ports[i]);
        any |= ports[i].domain != NULL;
    }
    if (devices)
        verbs.ibv_free_device_list(devices);
    if (!any)
        rdma->untested = "libibverbs can open none of its devices";
    return ports;
}

static bool post_receive(struct verbs_link *link)
{
    struct ibv_sge part = {(uintptr_t)link->received, RDMA_MESSAGE_SIZE, link->region->lkey};
    struct ibv_recv_wr request = {.sg_list = &part, .num_sge = 1}, *refused = NULL;

    return ibv_post_recv(link->queue_pair, &request, &refused) == 0;
}

bool verbs_link_open(struct verbs_link *link, const struct verbs_class *class, struct verbs_address *own)
{
    const struct verbs_port *port = link->port;
    struct ibv_qp_attr initial = {.qp_state = IBV_QPS_INIT, .port_num = port->number, .pkey_index = class->pkey_index};
    const int remote = link->streams ? IBV_ACCESS_REMOTE_WRITE : 0;
    union ibv_gid gid;

    initial.qp_access_flags = (unsigned)remote;

    if (!port->domain || verbs.ibv_query_gid(port->context, port->number, link->gid_index, &gid) != 0 ||
        !(link->received = calloc(2, RDMA_MESSAGE_SIZE)) ||
        !(link->completions = verbs.ibv_create_cq(port->context, link->streams ? 2 * WRITE_DEPTH : 4, NULL, NULL, 0)) ||
        !(link->region =
              verbs.ibv_reg_mr(port->domain, link->received, 2 * RDMA_MESSAGE_SIZE, IBV_ACCESS_LOCAL_WRITE | remote)))
        return false;
    link->sent = link->received + RDMA_MESSAGE_SIZE;
    link->queue_pair = verbs.ibv_create_qp(
        port->domain, &(struct ibv_qp_init_attr){.send_cq = link->completions,
                                                 .recv_cq = link->completions,
                                                 .cap = {link->streams ? 2 * WRITE_DEPTH : 1, 1, 1, 1},
                                                 .qp_type = IBV_QPT_RC});
    if (!link->queue_pair ||
        verbs.ibv_modify_qp(link->queue_pair, &initial,
                            IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) != 0)
        return false;
    *own = (struct verbs_address){htonl(link->queue_pair->qp_num), htonl(port->lid), htonl(port->mtu)};
    memcpy(own->gid, gid.raw, sizeof own->gid);
    if (link->streams) {
        own->buffer_high = htonl((uint32_t)((uint64_t)(uintptr_t)link->received >> 32));
        own->buffer_low = htonl((uint32_t)(uintptr_t)link->received);
        own->key = htonl(link->region->rkey);
    }
    return post_receive(link);
}

/* At the smaller of the two MTUs, as NCCL and UCX connect. */
int verbs_link_connect(struct verbs_link *link, const struct verbs_class *class, const struct verbs_address *peer)
{
    enum { RETRY_AFTER_17_MS = 12, MOST_RETRIES = 7 };
    const struct verbs_port *port = link->port;
    struct ibv_qp_attr receiving = {
        .qp_state = IBV_QPS_RTR,
        .path_mtu = SMALLER((uint32_t)port->mtu, ntohl(peer->mtu)),
        .dest_qp_num = ntohl(peer->queue_pair),
        .max_dest_rd_atomic = 1,
        .min_rnr_timer = 12,
        .ah_attr = {.grh = {.sgid_index = link->gid_index,
                            .hop_limit = UINT8_MAX,
                            .traffic_class = class->traffic_class},
                    .dlid = (uint16_t)ntohl(peer->lid),
                    .sl = class->service_level,
                    .is_global = port->ethernet,
                    .port_num = port->number},
    };
    struct ibv_qp_attr sending = {.qp_state = IBV_QPS_RTS,
                                  .timeout = RETRY_AFTER_17_MS,
                                  .retry_cnt = MOST_RETRIES,
                                  .rnr_retry = MOST_RETRIES,
                                  .max_rd_atomic = 1};

    /* A longer deadline is for slower machines. */
    sending.timeout += class->slowness;
    memcpy(receiving.ah_attr.grh.dgid.raw, peer->gid, sizeof peer->gid);
    const int result = verbs.ibv_modify_qp(link->queue_pair, &receiving,
                                           IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                                               IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    if (result)
        link->error = errno_error("ibv_modify_qp to RTR", result);
    return result ? result
                  : verbs.ibv_modify_qp(link->queue_pair, &sending,
                                        IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                                            IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC);
}

bool verbs_link_send(struct verbs_link *link)
{
    struct ibv_sge part = {(uintptr_t)link->sent, RDMA_MESSAGE_SIZE, link->region->lkey};
    struct ibv_send_wr request = {.sg_list = &part, .num_sge = 1, .opcode = IBV_WR_SEND}, *refused = NULL;

    return ibv_post_send(link->queue_pair, &request, &refused) == 0;
}

bool verbs_link_write(struct verbs_link *link, const struct verbs_address *peer, size_t count, uint32_t size)
{
    struct ibv_sge part = {(uintptr_t)link->received, size, link->region->lkey};
    struct ibv_send_wr request = {.sg_list = &part, .num_sge = 1, .opcode = IBV_WR_RDMA_WRITE}, *refused = NULL;

    request.wr.rdma.remote_addr = (uint64_t)ntohl(peer->buffer_high) << 32 | ntohl(peer->buffer_low);
    request.wr.rdma.rkey = ntohl(peer->key);
    while (count-- > 0) {
        request.send_flags = count == 0 ? IBV_SEND_SIGNALED : 0;
        if (ibv_post_send(link->queue_pair, &request, &refused) != 0)
            return false;
    }
    return true;
}

/* A send that succeeds makes no completion, so any that comes is what the caller waits for, or an error. */
enum arrival verbs_link_poll(struct verbs_link *link)
{
    struct ibv_wc completion;
    const int count = ibv_poll_cq(link->completions, 1, &completion);

    if (count == 0)
        return ARRIVAL_NOT_YET;
    if (count == 1 && completion.status != IBV_WC_SUCCESS)
        link->error = (struct call_error){"ibv_poll_cq", completion.status, verbs.ibv_wc_status_str(completion.status)};
    return count == 1 && completion.status == IBV_WC_SUCCESS ? ARRIVAL_DONE : ARRIVAL_FAILED;
}

void verbs_link_close(struct verbs_link *link)
{
    if (link->queue_pair)
        verbs.ibv_destroy_qp(link->queue_pair);
    if (link->region)
        verbs.ibv_dereg_mr(link->region);
    if (link->completions)
        verbs.ibv_destroy_cq(link->completions);
    free(link->received);
}
