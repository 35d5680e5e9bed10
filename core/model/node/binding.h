/* Each task's CPUs, GPUs and NICs on one node. */
#pragma once

#include "core/model/node/visible_gpus.h"

struct place_request {
    const struct topology *topology;
    struct bitset cpus;
    const struct visible_gpus *gpus;
    size_t tasks;
    size_t cpus_per_task; /* what the job asked for, or 0 */
    /* Each task sees only its own GPUs, so they may be neighbours. Otherwise task i must be near GPU i. */
    bool gpus_in_blocks;
    bool all_ports;     /* also those that are down */
    bool one_numa_node; /* for each task, where that leaves it `cpus_per_task` */
};

/* Cray MPICH's. The value NUMA calls for `one_numa_node`. */
#define NIC_POLICY_VARIABLE "MPICH_OFI_NIC_POLICY"

struct task_binding {
    struct bitset cpus;
    struct bitset numas;    /* of its nearest CPUs: where its memory belongs */
    enum distance distance; /* from its GPU to its nearest CPU */
    uint8_t gpus[MAX_GPUS]; /* device indexes; its CPUs are near the first */
    size_t gpu_count;
    uint8_t nics[MAX_NICS]; /* indexes in the topology, the nearest first */
    size_t nic_count;
    enum distance nic_distance;
};
