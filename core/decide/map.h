/* Which addresses of the nodes belong together, and which are worth a probe. It is drawn before any probe is sent. */
#pragma once

#include "core/decide/rdma/rail_map.h"

enum { MAX_PROBED_ENDPOINTS = 64 };

enum standing {
    STANDING_PROBED,
    STANDING_UNTESTED,  /* link-local, or past the limit */
    STANDING_FORBIDDEN, /* by the site, and so not tested either */
    STANDING_LOOPBACK,  /* this and the rest cannot work, and need no probe */
    STANDING_NO_CARRIER,
    STANDING_DUPLICATE,
};

struct spot {
    enum standing standing;
    size_t network; /* or NONE */
    size_t twin;    /* of a duplicate: another node with the same address */
};

struct map {
    struct spot **spots; /* by node, then by endpoint */
    size_t **networks;   /* by network, then by node: the endpoint that is on it */
    size_t network_count;
    struct rail_map rails;
    bool one_host; /* no traffic leaves the host, so there is nothing to prove */
};

struct map map_draw(struct arena *arena, const struct step *step);
struct card map_card(struct arena *arena, const struct step *step, const struct map *map, size_t node);

bool is_untested(const struct spot *spot);

/* Whether the name is that of a bridge for containers or guests. Names only break ties. */
bool looks_host_local(const char *interface);

/* Whether the name is one that sites give to the network for data. */
bool looks_like_fabric(const char *interface);
