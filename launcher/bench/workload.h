/*
 * What `bench` asks of its ranks, and what they answer. They talk through srun's own standard streams, so they need no
 * port and no PMI: each message is one line of JSON after a prefix, and srun copies what it is given to every task.
 */
#pragma once

#include "core/runtime/record.h"

#define MESSAGE_PREFIX "comm-tune-bench "

enum collective { ALL_REDUCE, ALL_GATHER, REDUCE_SCATTER, BROADCAST, ALL_TO_ALL, COLLECTIVES };

enum backend_choice { BACKEND_BY_GPUS, BACKEND_NCCL, BACKEND_MPI };

struct workload {
    uint32_t collectives; /* a bit for each */
    enum backend_choice backend;
    uint64_t first_size, last_size;
    uint32_t factor, gpus_per_task, iterations, warm_ups;
    bool ends_when_slow; /* the last size is only a cap */
    bool skips_in_place;
};

struct timing {
    uint64_t ns; /* of one operation, as the mean of the ranks; 0 where it was not run */
    uint64_t wrong;
};

/* One size of one collective. Sizes and counts are those that nccl-tests prints. */
struct row {
    enum collective collective;
    uint64_t size, count;
    struct timing out_of_place, in_place;
};

extern const struct field workload_fields[], row_fields[];

extern const char *const collective_names[COLLECTIVES];

/* In GB/s, by nccl-tests' formulas. */
double algorithm_bandwidth(const struct row *row, const struct timing *timing);
double bus_bandwidth(const struct row *row, const struct timing *timing, uint32_t ranks);
