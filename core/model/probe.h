/* What goes into a node's probes, and what comes out. */
#pragma once

#include "core/util/net/address.h"

/* One address of a node that the others should reach. */
struct peer_address {
    struct address address;
    uint32_t endpoint, interface; /* indexes into that node's inventory */
    uint32_t network;             /* counts from 1; 0 for an address that is on no network */
    uint32_t mtu, speed;
};

#define NO_GID UINT32_MAX

struct peer_gid {
    uint32_t index, kind;
};

/* One active RDMA port. */
struct peer_port {
    uint32_t port; /* an index into that node's inventory */
    uint32_t rail; /* it is expected to reach the ports with the same number; 0 for none */
    uint32_t own_gid;
    bool ethernet;
    bool standby;          /* the job gets it only if the others fail, so a launch does not wait for it */
    struct peer_gid *gids; /* those to try where the job's own fails */
    size_t gid_count;
};

/* What an agent is told about a node. */
struct peer_info {
    uint32_t node;
    const char *name, *hostname;
    uint16_t probe_port, master_port;
    struct peer_address *addresses;
    size_t address_count;
    struct peer_port *ports;
    size_t port_count;
    struct peer_port *domains; /* libfabric's */
    size_t domain_count;
};

enum path {
    PATH_ROUTED, /* the routing table picks the source address, as it does for NCCL */
    PATH_BOUND,  /* from this node's address on the same network, as Open MPI does; only where that differs */
    PATH_MASTER, /* to the port that PyTorch's rendezvous will use */
    PATHS
};

/* How far a probe got. A probe keeps the highest value of all its tries. */
enum result {
    RESULT_SILENT,       /* connect(2) got no answer */
    RESULT_NO_NEIGHBOUR, /* nor did ARP */
    RESULT_NO_ROUTE,
    RESULT_REFUSED,
    RESULT_NO_REPLY,
    RESULT_WRONG_NODE,
    RESULT_STALLED, /* small packets passed, full-size ones did not */
    RESULT_PASSED,
};

/* The call that failed, with its errno or, for an RDMA work request, its completion status. */
struct call_error {
    const char *call; /* NULL where no call failed, as while a peer has not answered */
    uint32_t code;
    const char *text; /* what strerror or ibv_wc_status_str makes of the code */
};

struct call_error errno_error(const char *call, int code);

/* A probe that has not passed. */
struct probe_failure {
    uint32_t node, endpoint;
    enum path path;
    enum result result;
    struct call_error error;
};

/* Which end of a link loses packets, as a test with a third node shows. */
enum lossy_end { LOSSY_END_UNKNOWN, LOSSY_END_SENDER, LOSSY_END_RECEIVER };

/* What the timed transfers to one interface of the next node showed. */
struct rate {
    uint32_t interface;
    uint32_t mbps;
    bool slow;             /* far slower than a comparable interface in every round */
    uint32_t loss_percent; /* 0 unless the link lost many packets at a low rate */
    enum lossy_end lossy_end;
};

/* A peer's name that does not resolve to an address that passed its probe. */
struct bad_name {
    uint32_t node;
    const char *name;
    struct address resolved;
};

/* The values after RDMA_UNTESTED are evidence of a fault. */
enum rdma_result { RDMA_PASSED, RDMA_UNTESTED, RDMA_SILENT, RDMA_UNREACHABLE, RDMA_NO_GID, RDMA_CORRUPT };

struct rdma_end {
    uint32_t port, gid;
};

bool same_end(struct rdma_end a, struct rdma_end b);

struct rdma_outcome {
    uint32_t node; /* the peer */
    struct rdma_end from, to;
    enum rdma_result result;
    struct call_error error;
    bool pending; /* it is RDMA_UNTESTED only because it has not finished */
};

/* An address of this node whose interface received next to nothing while the peers were probing it. */
struct idle_endpoint {
    uint32_t endpoint;
};

struct probe_results {
    uint32_t passed;
    struct probe_failure *failures;
    size_t failure_count;
    struct rate *rates;
    size_t rate_count;
    struct idle_endpoint *idle;
    size_t idle_count;
    struct bad_name *bad_names;
    size_t bad_name_count;
    struct rdma_outcome *rdma_outcomes; /* of all probes but the expected pairs that passed */
    size_t rdma_outcome_count;
    bool busy;                               /* a timed transfer is still running */
    struct rdma_outcome *libfabric_outcomes; /* of all probes */
    size_t libfabric_outcome_count;
};

/* Whether a probe failed, or a link was slow or lost packets, that was fine before. */
bool has_new_fault(const struct probe_results *now, const struct probe_results *before);

struct destination {
    uint32_t from, to; /* nodes */
    struct address address;
    struct address source; /* optional */
    uint16_t port;
};

enum transport_id { TRANSPORT_TCP, TRANSPORT_VERBS, TRANSPORT_LIBFABRIC, TRANSPORTS };

struct link_test_request {
    struct destination destination; /* the TCP path that is tested, or that sets another transport up */
    enum transport_id transport;
    struct rdma_end from, to;
    uint32_t stream_ms;    /* 0 for a single ping */
    uint32_t stream_bytes; /* if set, there are no pings, and the stream ends after this many bytes */
    uint32_t timeout_ms;   /* applies twice: to connecting, and on top of twice stream_ms to the test itself */
    bool is_paced;         /* sends stream_bytes too slowly to fill a switch's buffer */
    uint32_t resolve_ms;   /* how long address resolution is retried */
    uint32_t ping_ms;      /* how long a single ping waits for its reply */
};

enum measurement_result { MEASUREMENT_UNTESTED, MEASUREMENT_FAILED, MEASUREMENT_TAKEN };

/* One of `check`'s measurements, of one direction of a link. */
struct measurement {
    enum measurement_result result;
    uint32_t kbps;
    uint32_t round_trip_ns; /* the shortest */
    bool cpu_bound;         /* one end's CPU was the limit, so the link may be faster */
    struct call_error error;
};

/* A network is ranked lower only if another is this many times faster. */
enum { RATE_GAP = 3 };

/* Up to this many nodes, a launch probes all pairs. */
enum { ALL_PAIRS_NODES = 32, MAX_PEERS = 64 };

/* The nodes that `node` probes, the next one first. Each of them probes `node` too. Returns their number. */
size_t choose_peers(size_t node, size_t node_count, size_t peers[MAX_PEERS]);
