/* A way to move data between two nodes. Every operation runs on a worker thread, and may block. */
#pragma once

#include "core/model/inventory.h"
#include "core/model/probe.h"
#include "core/runtime/arena.h"

enum transport_status {
    TRANSPORT_PASSED,
    TRANSPORT_UNTESTED, /* a local error, which says nothing about the network */
    TRANSPORT_NO_REPLY,
    TRANSPORT_UNREACHABLE,
    TRANSPORT_CORRUPT,
};

struct transport_result {
    enum transport_status status;
    struct call_error error;
};

struct transport_settings {
    uint8_t traffic_class, service_level, routable_gid; /* these four are the job's own */
    uint16_t pkey_index;
    uint8_t retransmit_shift;     /* doubles the retransmission timeout this many times */
    uint32_t ping_ms, resolve_ms; /* the usual values for a probe's request */
    uint32_t setup_timeout_ms;
};

/* The sending kernel's view of a TCP transfer of a fixed size. */
struct tcp_counters {
    uint32_t delivery_mbps; /* from the timing of the last acknowledgements, which a waiting process does not change */
    uint32_t packets, lost_packets;
};

/* One end of a link under test. */
struct transport_link {
    const struct transport_settings *settings;
    const void *devices; /* from `discover` */
    void *state;         /* the transport's own */
    int fd;              /* the authenticated TCP connection to the other end */
    struct rdma_end local;
    uint32_t stream_ms, stream_bytes, resolve_ms, ping_ms;
    bool is_paced;
    struct tcp_counters counters;
    int64_t deadline;
    struct transport_result result;
    struct measurement measurement;
};

enum { TRANSPORT_ADDRESS_SIZE = 64 };

/* A transport that uses the TCP connection itself has no `discover`, `open`, `connect` or `close`. */
struct transport {
    /* Opens the node's devices for the life of the process, and adds what it learns to the inventory. */
    const void *(*discover)(struct arena *arena, struct rdma_inventory *rdma);
    bool (*open)(struct transport_link *link, void *own_address);
    bool (*connect)(struct transport_link *link, const void *peer_address);
    bool (*ping)(struct transport_link *link);   /* one round trip */
    bool (*stream)(struct transport_link *link); /* optional; sets the measurement's kbps and cpu_bound */
    void (*serve)(struct transport_link *link);  /* the other end of `ping` and `stream` */
    void (*close)(struct transport_link *link);  /* also after a failure, at any stage */
};

extern const struct transport tcp_transport, verbs_transport, libfabric_transport;

/* Records the result and returns false, so that an operation can `return link_fail(...)`. */
bool link_fail(struct transport_link *link, enum transport_status status, struct call_error error);

/* These use the TCP connection, wait until the link's deadline, and record a failure. */
bool link_send(struct transport_link *link, const void *bytes, size_t size);
bool link_receive(struct transport_link *link, void *bytes, size_t size);

uint32_t rate_kbps(uint64_t bytes, int64_t us);
