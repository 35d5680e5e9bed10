/* The facts behind the host checks. Whatever cannot be read stays zero, which every check takes as "not tested". */
#pragma once

#include "core/base/record.h"
#include "core/machine/topology.h"
#include "core/survey/survey.h"

enum presence { PRESENCE_UNKNOWN, ABSENT, PRESENT };

struct host {
    uint64_t memlock_kib, open_files; /* the most that a task can be given, plus 1 */
    uint64_t shm_free_mib;            /* plus 1 */

    uint32_t granted_gpus; /* by Slurm */
    enum presence gpudirect, fabric_manager;
    const char *acs_bridge; /* one above a GPU that sends peer traffic through the CPU */

    const char *cpu_model, *gpu_model;
    const char *driver_version, *mpi_version;
    bool is_mpi_program, has_pmi;
};

extern const struct field host_fields[];

struct program {
    const char *name;
    const char *script; /* its first argument that is no option */
};

/* `root` is put before every path of /proc, /sys and /dev. */
void survey_limits(const char *root, const struct environment *job, struct host *host);
void survey_gpu_stack(struct arena *arena, const char *root, const struct topology *topology, struct host *host);
void survey_mpi(struct arena *arena, const struct environment *job, const struct program *program, struct host *host);

/* What follows "LABEL: " in the first few lines of a file in /proc, or NULL. */
const char *labelled_value(struct arena *arena, const char *path, const char *label);
const char *cpu_model(struct arena *arena);

/* The version in the name of the library that the job would load, or NULL. */
const char *library_version(struct arena *arena, const struct environment *job, const char *name);

/* The quick facts that the probes depend on: which NCCL, which network plugin, and which kind of node. */
void survey_stack(struct arena *arena, const struct environment *job, struct survey *survey);
