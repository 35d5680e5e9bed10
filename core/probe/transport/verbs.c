/*
 * A reliable connection made with libibverbs, which is loaded at run time. It is addressed as NCCL's are. A test that
 * streams uses RDMA writes, which do not involve the other end's CPU.
 */
#include "core/probe/transport/echo.h"

#include "core/util/clock.h"
#include "core/util/os/shared_library.h"
#include "core/util/os/worker.h"
#include "core/util/string.h"

#include <errno.h>
#include <infiniband/verbs.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/resource.h>

enum { WRITES_PER_BATCH = 16, BATCHES_IN_FLIGHT = 4 };

struct verbs_port {
    struct ibv_pd *domain; /* NULL where the port could not be opened */
    struct ibv_port_attr attributes;
    uint8_t number;
    bool ethernet;
};

struct verbs_address {
    __be32 queue_pair, lid, mtu, key;
    __be64 buffer;
    union ibv_gid gid;
};
_Static_assert(sizeof(struct verbs_address) <= TRANSPORT_ADDRESS_SIZE, "the address must fit");

struct verbs_link {
    struct echo_buffers buffers;
    const struct verbs_port *port;
    struct ibv_cq *completions;
    struct ibv_qp *queue_pair;
    struct ibv_mr *region;
    union ibv_gid gid;
    uint8_t gid_index;
    struct verbs_address peer;
};

/* verbs.h hides these two behind macros. */
#undef ibv_query_port
#undef ibv_reg_mr

/* clang-format off */
#define VERBS(X) \
    X(ibv_get_device_list) X(ibv_free_device_list) X(ibv_open_device) X(ibv_alloc_pd) X(ibv_query_port) \
    X(ibv_query_gid) X(ibv_create_cq) X(ibv_destroy_cq) X(ibv_create_qp) X(ibv_modify_qp) X(ibv_destroy_qp) \
    X(ibv_reg_mr) X(ibv_dereg_mr) X(ibv_wc_status_str)
/* clang-format on */

LAZY_LIBRARY(load_verbs, verbs, "libibverbs.so.1", VERBS)

/* Opening an adapter waits for its firmware, so each gets a thread. */
struct opening {
    struct ibv_device **devices;
    struct rdma_port *listed;
    struct verbs_port *port;
    struct worker *worker;
    struct call_error error;
};

/* Returns the call that failed, with errno set, or NULL. */
static const char *open_port(struct ibv_device **devices, struct rdma_port *listed, struct verbs_port *port)
{
    while (devices && *devices && !streq((*devices)->name, listed->device))
        devices++;
    errno = ENODEV;
    struct ibv_context *context = devices && *devices ? verbs.ibv_open_device(*devices) : NULL;

    if (!context)
        return devices && *devices ? "ibv_open_device" : "ibv_get_device_list";
    *port = (struct verbs_port){.number = listed->number, .ethernet = listed->link_layer == LINK_ETHERNET};
    if (verbs.ibv_query_port(context, listed->number, (struct _compat_ibv_port_attr *)&port->attributes) != 0)
        return "ibv_query_port";
    listed->mtu = 128U << port->attributes.active_mtu;
    port->domain = verbs.ibv_alloc_pd(context);
    return port->domain ? NULL : "ibv_alloc_pd";
}

static void run_opening(void *context, const struct worker *worker)
{
    struct opening *opening = context;
    const char *call = open_port(opening->devices, opening->listed, opening->port);

    (void)worker;
    if (call)
        opening->error = errno_error(call, errno);
}

static struct call_error open_ports(struct arena *arena, struct rdma_inventory *rdma, struct verbs_port *ports)
{
    struct ibv_device **devices = verbs.ibv_get_device_list(NULL);
    struct opening *openings = ARENA_NEW(arena, struct opening, rdma->port_count);
    struct call_error error = {0};

    for (size_t i = 0; i < rdma->port_count; i++) {
        openings[i] = (struct opening){devices, &rdma->ports[i], &ports[i]};
        if (port_is_active(&rdma->ports[i]) && !(openings[i].worker = worker_start(run_opening, NULL, &openings[i])))
            run_opening(&openings[i], NULL);
    }
    for (size_t i = 0; i < rdma->port_count; i++) {
        if (openings[i].worker) {
            worker_wait(openings[i].worker, INT64_MAX);
            worker_release(openings[i].worker);
        }
        error = error.call ? error : openings[i].error;
    }
    if (devices)
        verbs.ibv_free_device_list(devices);
    return error;
}

static const void *verbs_discover(struct arena *arena, struct rdma_inventory *rdma)
{
    struct verbs_port *ports = ARENA_NEW(arena, struct verbs_port, MAX_RDMA_PORTS);
    struct rlimit locked;
    struct error ignored;
    bool any = false;

    if (!load_verbs(&ignored)) {
        rdma->lacks_verbs = true;
        rdma->untested = "libibverbs.so.1 is missing";
        return NULL;
    }
    if (getrlimit(RLIMIT_MEMLOCK, &locked) == 0)
        setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){locked.rlim_max, locked.rlim_max});
    const struct call_error error = open_ports(arena, rdma, ports);

    for (size_t i = 0; i < rdma->port_count; i++)
        any |= ports[i].domain != NULL;
    if (!any && error.call)
        rdma->untested =
            arena_format(arena, "libibverbs can open none of its devices (%s failed: %s)", error.call, error.text);
    return ports;
}

static bool succeeded(struct transport_link *link, const char *call, int code)
{
    return code == 0 || link_fail(link, TRANSPORT_UNTESTED, errno_error(call, code));
}

static bool created(struct transport_link *link, const char *call, const void *object)
{
    return object || link_fail(link, TRANSPORT_UNTESTED, errno_error(call, errno ? errno : ENOMEM));
}

static bool create_queue_pair(struct transport_link *link, struct verbs_link *own)
{
    const uint32_t depth = link->stream_ms ? 2 * WRITES_PER_BATCH * BATCHES_IN_FLIGHT : 1;
    const int remote = link->stream_ms ? IBV_ACCESS_REMOTE_WRITE : 0;
    struct ibv_pd *domain = own->port->domain;
    struct ibv_qp_init_attr queues = {.cap = {depth, 1, 1, 1}, .qp_type = IBV_QPT_RC};
    struct ibv_qp_attr initial = {.qp_state = IBV_QPS_INIT,
                                  .port_num = own->port->number,
                                  .pkey_index = link->settings->pkey_index,
                                  .qp_access_flags = (unsigned)remote};

    queues.send_cq = queues.recv_cq = own->completions =
        verbs.ibv_create_cq(domain->context, (int)LARGER(depth, 4), NULL, NULL, 0);
    return created(link, "ibv_create_cq", own->completions) &&
           created(link, "ibv_reg_mr",
                   own->region =
                       verbs.ibv_reg_mr(domain, &own->buffers, sizeof own->buffers, IBV_ACCESS_LOCAL_WRITE | remote)) &&
           created(link, "ibv_create_qp", own->queue_pair = verbs.ibv_create_qp(domain, &queues)) &&
           succeeded(link, "ibv_modify_qp to INIT",
                     verbs.ibv_modify_qp(own->queue_pair, &initial,
                                         IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
}

/* An InfiniBand GID holds the LID that routers use for its port, or 0, and the number of its subnet. */
static uint16_t routable_lid(const union ibv_gid *gid)
{
    return (uint16_t)(be64toh(gid->global.subnet_prefix) >> 16);
}

static uint16_t subnet_number(const union ibv_gid *gid)
{
    return (uint16_t)be64toh(gid->global.subnet_prefix);
}

static bool query_gid(struct verbs_link *own, uint8_t index)
{
    own->gid_index = index;
    return verbs.ibv_query_gid(own->port->domain->context, own->port->number, index, &own->gid) == 0;
}

static bool choose_gid(const struct transport_link *link, struct verbs_link *own)
{
    const uint8_t routable = link->settings->routable_gid;

    return (!own->port->ethernet && routable < own->port->attributes.gid_tbl_len && query_gid(own, routable) &&
            routable_lid(&own->gid) != 0) ||
           query_gid(own, (uint8_t)link->local.gid);
}

static bool verbs_open(struct transport_link *link, void *own_address)
{
    const struct verbs_port *ports = link->devices;
    struct verbs_address *address = own_address;
    struct verbs_link *own = link->state = calloc(1, sizeof *own);

    if (!created(link, "calloc", own))
        return false;
    if (!ports || link->local.port >= MAX_RDMA_PORTS || link->local.gid > UINT8_MAX || !ports[link->local.port].domain)
        return succeeded(link, "ibv_open_device", ENODEV);
    own->port = &ports[link->local.port];
    if (!choose_gid(link, own))
        return created(link, "ibv_query_gid", NULL);
    if (!create_queue_pair(link, own))
        return false;
    struct ibv_sge part = {(uintptr_t)own->buffers.received, ECHO_SIZE, own->region->lkey};
    struct ibv_recv_wr request = {.sg_list = &part, .num_sge = 1}, *refused = NULL;

    address->gid = own->gid;
    address->queue_pair = htobe32(own->queue_pair->qp_num);
    address->lid = htobe32(own->port->attributes.lid);
    address->mtu = htobe32(own->port->attributes.active_mtu);
    address->key = link->stream_ms ? htobe32(own->region->rkey) : 0;
    address->buffer = link->stream_ms ? htobe64((uintptr_t)&own->buffers) : 0;
    return succeeded(link, "ibv_post_recv", ibv_post_recv(own->queue_pair, &request, &refused));
}

static struct ibv_ah_attr address_of_peer(const struct transport_link *link, const struct verbs_link *own)
{
    const bool ethernet = own->port->ethernet;
    const bool routed = !ethernet && subnet_number(&own->gid) != subnet_number(&own->peer.gid);
    const uint16_t router_lid = routed ? routable_lid(&own->peer.gid) : 0;

    return (struct ibv_ah_attr){
        .grh = {.dgid = own->peer.gid,
                .sgid_index = own->gid_index,
                .hop_limit = UINT8_MAX,
                .traffic_class = ethernet ? link->settings->traffic_class : 0},
        .dlid = router_lid ? router_lid : (uint16_t)be32toh(own->peer.lid),
        .sl = link->settings->service_level,
        .is_global = ethernet || routed || (own->port->attributes.flags & IBV_QPF_GRH_REQUIRED),
        .port_num = own->port->number,
    };
}

/* On RoCE the kernel resolves the peer's address here, and waits a second for ARP. NCCL retries with these pauses. */
static bool make_ready_to_receive(struct transport_link *link, struct verbs_link *own, struct ibv_qp_attr *attributes)
{
    enum { PAUSE_STEP_MS = 100 };
    const int mask = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                     IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
    const int64_t end = now_ms() + link->resolve_ms;
    int code = 0;

    for (int64_t pause = PAUSE_STEP_MS; (code = verbs.ibv_modify_qp(own->queue_pair, attributes, mask)) == ETIMEDOUT;
         pause += PAUSE_STEP_MS)
        if (now_ms() + pause >= end || wait_for_fd(link->fd, POLLRDHUP, now_ms() + pause))
            break;
    /* These others mean that a RoCE port has no route from this GID. On InfiniBand they are local errors. */
    const bool has_no_route =
        code == EINVAL || code == ENODEV || code == ENXIO || code == ENODATA || code == EADDRNOTAVAIL;
    const bool unreachable =
        code == ETIMEDOUT || code == ENETUNREACH || code == EHOSTUNREACH || (own->port->ethernet && has_no_route);

    return code == 0 || link_fail(link, unreachable ? TRANSPORT_UNREACHABLE : TRANSPORT_UNTESTED,
                                  errno_error("ibv_modify_qp to RTR", code));
}

/* Uses the smaller of the two MTUs, as NCCL and UCX do. */
static bool verbs_connect(struct transport_link *link, const void *peer_address)
{
    enum { RETRANSMIT_AFTER_17_MS = 12, MAX_RETRIES = 7 };
    struct verbs_link *own = link->state;
    const struct verbs_address *peer = peer_address;
    struct ibv_qp_attr receiving = {
        .qp_state = IBV_QPS_RTR,
        .path_mtu = SMALLER((uint32_t)own->port->attributes.active_mtu, be32toh(peer->mtu)),
        .dest_qp_num = be32toh(peer->queue_pair),
        .max_dest_rd_atomic = 1,
        .min_rnr_timer = 12,
    };
    struct ibv_qp_attr sending = {.qp_state = IBV_QPS_RTS,
                                  .timeout = RETRANSMIT_AFTER_17_MS + link->settings->retransmit_shift,
                                  .retry_cnt = MAX_RETRIES,
                                  .rnr_retry = MAX_RETRIES,
                                  .max_rd_atomic = 1};

    own->peer = *peer;
    receiving.ah_attr = address_of_peer(link, own);
    return make_ready_to_receive(link, own, &receiving) &&
           succeeded(link, "ibv_modify_qp to RTS",
                     verbs.ibv_modify_qp(own->queue_pair, &sending,
                                         IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                                             IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC));
}

/* Only the last of the writes is signalled. A send is not, so the next completion is the reply, or an error. */
static bool post(struct transport_link *link, enum ibv_wr_opcode opcode, size_t count, uint32_t size)
{
    struct verbs_link *own = link->state;
    struct ibv_sge part = {(uintptr_t)(opcode == IBV_WR_SEND ? own->buffers.sent : own->buffers.received), size,
                           own->region->lkey};
    struct ibv_send_wr request = {.sg_list = &part,
                                  .num_sge = 1,
                                  .opcode = opcode,
                                  .wr.rdma = {be64toh(own->peer.buffer), be32toh(own->peer.key)}},
                       *refused = NULL;
    int code = 0;

    while (code == 0 && count-- > 0) {
        request.send_flags = count == 0 && opcode != IBV_WR_SEND ? IBV_SEND_SIGNALED : 0;
        code = ibv_post_send(own->queue_pair, &request, &refused);
    }
    return succeeded(link, "ibv_post_send", code);
}

static bool send_message(struct transport_link *link)
{
    return post(link, IBV_WR_SEND, 1, ECHO_SIZE);
}

static enum echo_state poll_completion(struct transport_link *link)
{
    const struct verbs_link *own = link->state;
    struct ibv_wc completion = {.status = IBV_WC_GENERAL_ERR};
    const int count = ibv_poll_cq(own->completions, 1, &completion);

    if (count == 0 || completion.status == IBV_WC_SUCCESS)
        return count == 0 ? ECHO_WAITING : ECHO_RECEIVED;
    link_fail(link, count < 0 ? TRANSPORT_UNTESTED : TRANSPORT_NO_REPLY,
              (struct call_error){"ibv_poll_cq", completion.status, verbs.ibv_wc_status_str(completion.status)});
    return ECHO_FAILED;
}

static const struct echo_transport echo = {send_message, poll_completion, "ibv_poll_cq"};

/* A measurement polls without a pause. */
static bool await_write(struct transport_link *link)
{
    for (bool expired = false; !expired;) {
        expired = now_ms() >= link->deadline;
        const enum echo_state state = poll_completion(link);

        if (state != ECHO_WAITING)
            return state == ECHO_RECEIVED;
    }
    return link_fail(link, TRANSPORT_NO_REPLY, errno_error("ibv_poll_cq", ETIMEDOUT));
}

static bool verbs_ping(struct transport_link *link)
{
    struct verbs_link *own = link->state;

    return link->stream_ms ? post(link, IBV_WR_RDMA_WRITE, 1, 1) && await_write(link)
                           : echo_ping(link, &echo, &own->buffers);
}

static bool verbs_stream(struct transport_link *link)
{
    const int64_t started = now_us();
    uint64_t done = 0;

    for (uint64_t posted = 0; done == 0 || now_us() - started < 1000 * (int64_t)link->stream_ms; done++) {
        for (; posted < done + BATCHES_IN_FLIGHT; posted++)
            if (!post(link, IBV_WR_RDMA_WRITE, WRITES_PER_BATCH, 2 * ECHO_SIZE))
                return false;
        if (!await_write(link))
            return false;
    }
    link->measurement.kbps = rate_kbps(done * WRITES_PER_BATCH * 2 * ECHO_SIZE, now_us() - started);
    return true;
}

static void verbs_serve(struct transport_link *link)
{
    struct verbs_link *own = link->state;

    if (!link->stream_ms)
        echo_serve(link, &echo, &own->buffers);
}

static void verbs_close(struct transport_link *link)
{
    struct verbs_link *own = link->state;

    if (own && own->queue_pair)
        verbs.ibv_destroy_qp(own->queue_pair);
    if (own && own->region)
        verbs.ibv_dereg_mr(own->region);
    if (own && own->completions)
        verbs.ibv_destroy_cq(own->completions);
    free(own);
}

const struct transport verbs_transport = {
    .discover = verbs_discover,
    .open = verbs_open,
    .connect = verbs_connect,
    .ping = verbs_ping,
    .stream = verbs_stream,
    .serve = verbs_serve,
    .close = verbs_close,
};
