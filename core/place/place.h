/* The fifth stage: each task's CPUs, GPUs and NICs on one node. It is pure, and needs libc alone. */
#pragma once

#include "core/machine/visible.h"

struct place_request {
    const struct topology *topology;
    struct bitset cpus;
    const struct visible_gpus *gpus;
    size_t tasks;
    size_t cpus_per_task; /* what the job asked for, or 0 */
    /* Each task sees only its own GPUs, so they may be neighbours. Otherwise task i must sit beside GPU i. */
    bool gpus_in_blocks;
    bool all_ports; /* also those that are down */
};

struct seat {
    struct bitset cpus;
    struct bitset numas;    /* of its nearest CPUs: where its memory belongs */
    enum distance distance; /* from its GPU to its nearest CPU */
    uint8_t gpus[MAX_GPUS]; /* device indexes; it sits beside the first */
    size_t gpu_count;
    uint8_t nics[MAX_NICS]; /* places in the topology, the nearest first */
    size_t nic_count;
    enum distance nic_distance;
};

/* Returns a seat for each task, for the caller to free. NULL where the request has no CPU or too many tasks. */
struct seat *place(const struct place_request *request);

/* The parts of `place`. A task's home is where it would like its CPUs to be. */
bool deal_cpus(const struct place_request *request, const struct locality *homes, struct seat *seats);
bool deal_nics(const struct place_request *request, struct seat *seats);
