/*
 * A simulated libibverbs, for the adapters that tests/rig/fabric.bash describes in sysfs. A message is a datagram to
 * the peer's socket in /sys/class/wire, and is delivered only within one fabric. It models the GRH, InfiniBand routers,
 * ARP and the retransmission timeout. It models no speed: an RDMA write only completes.
 */
#include <dirent.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#include <arpa/inet.h>

#undef ibv_query_port
#undef ibv_reg_mr

#define WIRE "/sys/class/wire"
#define PORT "/sys/class/infiniband/%s/ports/1/"

enum { MAX_DEVICES = 64, ARP_ATTEMPT_MS = 1000 };

struct adapter {
    struct ibv_context context;
    unsigned fabric, subnet, lid, arp_ms;
    bool ethernet, needs_grh, hangs;
    _Atomic int64_t first_arp_ms;
};

struct queue_pair {
    struct ibv_qp qp;
    int socket;
    uint32_t peer, completed_writes;
    bool reachable;
    int64_t retries_ms, fails_at_ms;
    struct ibv_sge receive;
};

struct completion_queue {
    struct ibv_cq cq;
    struct queue_pair *owner;
};

static int64_t clock_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

struct line {
    char text[64];
};

__attribute__((format(printf, 1, 2))) static struct line read_line(const char *path_format, ...)
{
    struct line line = {""};
    char path[256];
    va_list arguments;

    va_start(arguments, path_format);
    vsnprintf(path, sizeof path, path_format, arguments);
    va_end(arguments);
    FILE *file = fopen(path, "re");
    if (file && fgets(line.text, sizeof line.text, file))
        line.text[strcspn(line.text, "\n")] = '\0';
    if (file)
        fclose(file);
    return line;
}

static unsigned port_number(const struct ibv_device *device, const char *file)
{
    return (unsigned)strtoul(read_line(PORT "%s", device->name, file).text, NULL, 0);
}

static struct sockaddr_un wire_address(uint32_t number)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    snprintf(address.sun_path, sizeof address.sun_path, WIRE "/qp-%u", number);
    return address;
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **refused)
{
    struct queue_pair *self = (struct queue_pair *)qp;
    const struct sockaddr_un peer = wire_address(self->peer);
    const struct ibv_sge *part = request->sg_list;

    (void)refused;
    if (!self->reachable)
        self->fails_at_ms = clock_ms() + self->retries_ms;
    else if (request->opcode == IBV_WR_SEND) /* NOLINTNEXTLINE(performance-no-int-to-ptr): verbs passes addresses so */
        sendto(self->socket, (void *)part->addr, part->length, 0, (const struct sockaddr *)&peer, sizeof peer);
    else
        self->completed_writes += (request->send_flags & IBV_SEND_SIGNALED) != 0;
    return 0;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *request, struct ibv_recv_wr **refused)
{
    (void)refused;
    ((struct queue_pair *)qp)->receive = *request->sg_list;
    return 0;
}

static int poll_cq(struct ibv_cq *cq, int room, struct ibv_wc *completion)
{
    struct queue_pair *self = ((struct completion_queue *)cq)->owner;

    (void)room;
    *completion = (struct ibv_wc){.status = IBV_WC_SUCCESS};
    if (self->completed_writes > 0) {
        self->completed_writes--;
        return 1;
    }
    if (self->fails_at_ms != 0 && clock_ms() >= self->fails_at_ms) {
        self->fails_at_ms = 0;
        completion->status = IBV_WC_RETRY_EXC_ERR;
        return 1;
    }
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return recv(self->socket, (void *)self->receive.addr, self->receive.length, MSG_DONTWAIT) > 0;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): verbs.h abbreviates them */
struct ibv_device **(ibv_get_device_list)(int *count)
{
    static struct ibv_device devices[MAX_DEVICES], *list[MAX_DEVICES + 1];
    DIR *folder = opendir("/sys/class/infiniband");
    int found = 0;

    for (const struct dirent *entry = NULL; folder && found < MAX_DEVICES && (entry = readdir(folder));) {
        if (entry->d_name[0] != '.') {
            snprintf(devices[found].name, IBV_SYSFS_NAME_MAX, "%.63s", entry->d_name);
            list[found] = &devices[found];
            found++;
        }
    }
    if (folder)
        closedir(folder);
    if (count)
        *count = found;
    return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
    (void)list;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    struct adapter *adapter = calloc(1, sizeof *adapter);

    if (port_number(device, "open_ms") > 0)
        usleep(1000 * port_number(device, "open_ms"));
    *adapter = (struct adapter){
        .context = {.device = device, .ops = {.poll_cq = poll_cq, .post_send = post_send, .post_recv = post_recv}},
        .fabric = port_number(device, "fabric"),
        .subnet = port_number(device, "subnet"),
        .lid = port_number(device, "lid"),
        .arp_ms = port_number(device, "arp_ms"),
        .ethernet = strcmp(read_line(PORT "link_layer", device->name).text, "Ethernet") == 0,
        .needs_grh = port_number(device, "needs_grh"),
        .hangs = port_number(device, "hangs"),
    };
    return &adapter->context;
}

int ibv_query_port(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *compatible)
{
    const struct adapter *adapter = (const struct adapter *)context;
    struct ibv_port_attr *attributes = (struct ibv_port_attr *)compatible;

    (void)port;
    attributes->state = IBV_PORT_ACTIVE;
    attributes->lid = (uint16_t)adapter->lid;
    attributes->max_mtu = attributes->active_mtu = IBV_MTU_4096;
    attributes->gid_tbl_len = 8;
    attributes->link_layer = adapter->ethernet ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND;
    attributes->flags = adapter->needs_grh || adapter->ethernet ? IBV_QPF_GRH_REQUIRED : 0;
    return 0;
}

int ibv_query_gid(struct ibv_context *context, uint8_t port, int index, union ibv_gid *gid)
{
    (void)port;
    *gid = (union ibv_gid){0};
    inet_pton(AF_INET6, read_line(PORT "gids/%d", context->device->name, index).text, gid);
    return 0;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    struct ibv_pd *domain = calloc(1, sizeof *domain);

    domain->context = context;
    return domain;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int size, void *data, struct ibv_comp_channel *channel,
                             int vector)
{
    struct completion_queue *queue = calloc(1, sizeof *queue);

    (void)size, (void)data, (void)channel, (void)vector;
    queue->cq.context = context;
    return &queue->cq;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
    free(cq);
    return 0;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *domain, struct ibv_qp_init_attr *attributes)
{
    static _Atomic uint32_t created;
    struct queue_pair *self = calloc(1, sizeof *self);
    struct sockaddr_un address;

    self->qp.context = domain->context;
    self->socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    do
        address = wire_address(self->qp.qp_num = ((uint32_t)getpid() << 12) + created++);
    while (bind(self->socket, (struct sockaddr *)&address, sizeof address) != 0 && errno == EADDRINUSE);
    ((struct completion_queue *)attributes->recv_cq)->owner = self;
    return &self->qp;
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
    unlink(wire_address(qp->qp_num).sun_path);
    close(((struct queue_pair *)qp)->socket);
    free(qp);
    return 0;
}

/* The wire has a file for each address, which holds its port's fabric. */
static bool is_on_own_fabric(const struct adapter *adapter, struct line fabric)
{
    return strtoul(fabric.text, NULL, 10) == adapter->fabric;
}

/* A LID means something only in its own subnet. A router takes a GRH, with the routable LID of the GID in it. */
static bool reaches_lid(const struct adapter *adapter, const struct ibv_ah_attr *address)
{
    const uint8_t *gid = address->grh.dgid.raw;
    const bool is_routed = address->is_global && gid[7] != adapter->subnet;

    return is_routed ? address->dlid == (gid[4] << 8 | gid[5]) && address->grh.sgid_index == 1 &&
                           is_on_own_fabric(adapter, read_line(WIRE "/lid-%u-%u", gid[7], gid[14] << 8 | gid[15]))
                     : is_on_own_fabric(adapter, read_line(WIRE "/lid-%u-%u", adapter->subnet, address->dlid));
}

/* As the kernel does, it waits a second for ARP. */
static bool resolves(struct adapter *adapter, const struct ibv_ah_attr *address)
{
    char gid[INET6_ADDRSTRLEN];

    atomic_compare_exchange_strong(&adapter->first_arp_ms, &(int64_t){0}, clock_ms());
    inet_ntop(AF_INET6, &address->grh.dgid, gid, sizeof gid);
    const int64_t wait_ms = adapter->first_arp_ms + adapter->arp_ms - clock_ms();
    const bool answered = is_on_own_fabric(adapter, read_line(WIRE "/gid-%s", gid)) && wait_ms <= ARP_ATTEMPT_MS;

    if (!answered || wait_ms > 0)
        usleep(1000 * (useconds_t)(answered ? wait_ms : ARP_ATTEMPT_MS));
    return answered;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attributes, int mask)
{
    struct queue_pair *self = (struct queue_pair *)qp;
    struct adapter *adapter = (struct adapter *)qp->context;

    if (mask & IBV_QP_TIMEOUT)
        self->retries_ms = (INT64_C(4096) << attributes->timeout) * (attributes->retry_cnt + 1) / 1000000;
    if (attributes->qp_state != IBV_QPS_RTR)
        return 0;
    while (adapter->hangs)
        pause();
    if ((adapter->needs_grh || adapter->ethernet) && !attributes->ah_attr.is_global)
        return errno = EINVAL;
    if (adapter->ethernet && !resolves(adapter, &attributes->ah_attr))
        return errno = ETIMEDOUT;
    self->peer = attributes->dest_qp_num;
    self->reachable = adapter->ethernet || reaches_lid(adapter, &attributes->ah_attr);
    return 0;
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *domain, void *start, size_t size, int access)
{
    (void)domain, (void)start, (void)size, (void)access;
    return calloc(1, sizeof(struct ibv_mr));
}

int ibv_dereg_mr(struct ibv_mr *region)
{
    free(region);
    return 0;
}

const char *ibv_wc_status_str(enum ibv_wc_status status)
{
    return status == IBV_WC_SUCCESS ? "success" : "transport retry counter exceeded";
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
