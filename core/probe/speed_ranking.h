/* Times short transfers to the next node, one link at a time, where declared speeds cannot rank the links. */
#pragma once

#include "core/probe/connection.h"

enum { MAX_TIMED_LINKS = 32 };

struct timed_link {
    struct destination destination;
    uint32_t interface, speed;
    uint32_t best_mbps, rounds;
};

struct transfer_timer {
    struct loop *loop;
    const struct secret *secret;
    struct timed_link links[MAX_TIMED_LINKS];
    size_t count, current;
    struct call call;
    struct watch limit;
    int64_t started_ms;
    bool running;
};

bool transfer_timer_open(struct transfer_timer *timer, struct loop *loop, const struct secret *secret);
void transfer_timer_add(struct transfer_timer *timer, const struct destination *destination,
                        const struct peer_address *address);
void transfer_timer_run(struct transfer_timer *timer);
struct rate transfer_timer_rate(const struct transfer_timer *timer, size_t link);
void transfer_timer_close(struct transfer_timer *timer);
