/* A node's RDMA ports, as sysfs shows them. */
#pragma once

#include "core/base/address.h"
#include "core/base/arena.h"

enum { MAX_RDMA_PORTS = 256, MAX_GIDS = 32 };

enum link_layer { LINK_OTHER, LINK_INFINIBAND, LINK_ETHERNET };

struct gid {
    uint32_t index;
    struct address address; /* IPv4 for a mapped one */
    bool routable;          /* RoCE v2 */
    const char *netdev;
};

struct rdma_port {
    const char *device;
    uint8_t number;
    const char *state;          /* such as "ACTIVE"; "" where it cannot be read */
    enum link_layer link_layer; /* "other" for a device without reliable connections of the usual kind: EFA, iWARP */
    uint32_t rate;              /* in Mb/s; this and the next are 0 where unknown */
    uint32_t mtu;
    uint32_t pcie_width, pcie_max_width;
    struct gid *gids;
    size_t gid_count;
};

struct rdma_survey {
    struct rdma_port *ports;
    size_t port_count;
    const char *untested; /* why no probe can be sent from here, if so */
    bool lacks_verbs;
};

/* It reads only sysfs, below `root`. A driver can block such a read. */
void survey_rdma(struct arena *arena, struct rdma_survey *rdma, const char *root);

/* Whether verbs traffic can be tried on it. */
bool port_is_active(const struct rdma_port *port);
bool port_is_down(const struct rdma_port *port);
const struct gid *port_gid(const struct rdma_port *port, uint32_t index);
