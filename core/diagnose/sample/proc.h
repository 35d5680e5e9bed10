/* Parsers of a process's files in /proc. All take any bytes. */
#pragma once

#include "core/diagnose/samples.h"
#include "core/util/os/environment.h"

struct process_stat {
    char name[16];
    char state;
    uint32_t parent;
    uint64_t user_ticks, system_ticks, child_ticks;
    uint64_t start_time, resident_pages;
    uint64_t environment_start; /* changes with each exec */
    uint32_t exit_status;
};

bool parse_process_stat(const char *text, struct process_stat *stat);
bool read_process_stat(uint32_t pid, struct process_stat *stat);

/* The number after `key` at the start of a line, as in the files io, status and vmstat; or 0. */
uint64_t keyed_number(const char *text, const char *key);

/* The file `syscall` of a thread. False while it runs. `number` is -1 where it is blocked outside a system call. */
struct blocked_thread {
    long number;
    uint64_t stack_pointer, program_counter;
};

bool parse_syscall(const char *text, struct blocked_thread *thread);

enum comm_library library_in_maps(const char *maps);

enum rank_source { RANK_NONE, RANK_SLURM, RANK_MPIRUN, RANK_TORCH, RANK_TORCHRUN };

struct rank_identity {
    enum rank_source source;
    uint32_t job, step, mpi_job;
    uint32_t rank, world_size;
};

struct rank_identity identify_rank(const struct environment *variables);

/* A whole file of a process, or NULL. */
const char *read_process_file(struct arena *arena, uint32_t pid, const char *name, size_t *size);
struct environment read_process_environment(struct arena *arena, uint32_t pid);

/* FNV-1a. */
uint32_t checksum_add(uint32_t checksum, const void *bytes, size_t size);
