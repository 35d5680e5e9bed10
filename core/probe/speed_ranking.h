/* Times short transfers to the next node, one link at a time, where the link speeds alone cannot rank the links. */
#pragma once

#include "core/probe/link_test.h"

enum { MAX_RANKED_LINKS = 32 };

struct ranked_link {
    struct destination destination;
    uint32_t interface, speed;
    uint32_t best_mbps, rounds;
};

struct speed_ranking {
    struct ranked_link links[MAX_RANKED_LINKS];
    size_t count;
    struct ranked_link *current; /* NULL while no transfer runs */
    struct link_test test;
    struct watch stop_timer;
    int64_t started_ms;
};

bool speed_ranking_open(struct speed_ranking *ranking, const struct link_tester *tester);
void speed_ranking_add(struct speed_ranking *ranking, const struct destination *destination,
                       const struct peer_address *address);
void speed_ranking_run(struct speed_ranking *ranking);
void speed_ranking_results(const struct speed_ranking *ranking, struct arena *arena, struct probe_results *results);
void speed_ranking_close(struct speed_ranking *ranking);
