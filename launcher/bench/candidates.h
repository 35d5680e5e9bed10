/* The settings that a sweep tries, and the test that a gain must pass. */
#pragma once

#include "core/util/base.h"

enum transport {
    NCCL_ON_ANY = 1 << 0,
    NCCL_ON_SOCKETS = 1 << 1,
    NCCL_ON_RDMA = 1 << 2,
    MPI_ON_TCP = 1 << 3,
    MPI_ON_RDMA = 1 << 4,
};

struct tunable {
    enum transport transport;
    const char *family;   /* of one family's settings, only one is used at a time */
    const char *settings; /* "NAME=value", with blanks between */
};

extern const struct tunable tunables[];
extern const size_t tunable_count;

enum { MIN_PAIRS = 3, MAX_PAIRS = 12 };

/* Ratios of a candidate to the baseline. The range holds with 99% confidence at each end. */
struct gain {
    double ratio, low, high;
    size_t pairs;
};

/* From runs made in pairs, by Student's t on the logarithms of their ratios. */
struct gain estimate_gain(const double *baselines, const double *candidates, size_t pairs);

/* Whether it is beyond the noise, and large enough to be worth a setting. */
bool gain_is_significant(const struct gain *gain);
