/* Which of a node's GPUs a process sees, and under which index. */
#pragma once

#include "core/model/node/topology.h"
#include "core/util/os/environment.h"

struct visible_gpus {
    size_t count;
    uint8_t gpus[MAX_GPUS];         /* by device index: the index in the topology */
    char ids[MAX_GPUS][MAX_GPU_ID]; /* by device index: its entry in the variable */
    variable_name variable;         /* the one that lists them, or would */
    bool unlocated;                 /* some are slices of unknown GPUs, and count as GPU 0 */
};

/* Bit i is set where this process may open GPU i. It only checks permissions, so no GPU is initialised. */
uint64_t openable_gpus(const struct topology *topology);

void find_visible_gpus(const struct topology *topology, uint64_t openable, const struct environment *environment,
                       struct visible_gpus *visible);
void show_gpus(const struct topology *topology, uint64_t set, struct visible_gpus *visible);
void show_all_gpus(const struct topology *topology, struct visible_gpus *visible);

/* Whether an entry of a visibility variable names a MIG slice. */
bool is_gpu_slice(const struct topology *topology, const char *id);

/* The index in the topology of a UUID, a unique prefix of one, or a MIG id; or NONE. */
size_t find_gpu_by_id(const struct topology *topology, const char *id);

/* Whether the job was allocated GPUs, going by Slurm's and one vendor's variables. Always true outside Slurm. */
bool job_may_use(const struct gpu_variables *variables, const struct environment *environment);
