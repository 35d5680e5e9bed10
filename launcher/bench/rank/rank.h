/* `comm-tune rank`: one of bench's tasks. It is a program of its own, and any failure ends it. */
#pragma once

#include "launcher/bench/workload.h"
#include "launcher/commands.h"

/* NCCL or MPI. Addresses are the GPU's under NCCL, and the host's under MPI. */
struct backend {
    int rank, size;
    const char *version;
    uint64_t free_bytes, most_elements;
    bool scatters_to_start; /* an in-place reduce-scatter leaves its result at the start of the buffer */

    char *(*allocate)(size_t size);
    void (*put)(char *to, const void *from, size_t size);
    void (*get)(void *to, const char *from, size_t size);
    void (*start)(enum collective collective, const char *in, char *out, size_t count, bool in_place);
    void (*finish)(void);
    double (*combine)(double value, bool minimum); /* over all ranks; else their sum */
    void (*close)(void);
};

bool has_own_gpu(void);
struct backend open_nccl(struct arena *arena, uint32_t gpus_a_task);
struct backend open_mpi(struct arena *arena);

/* measure.c */
void measure_workload(struct arena *arena, const struct backend *backend, const struct workload *workload);

/* Slurm cuts a line at 1,024 bytes, and another task's may come between the parts. */
enum { LONGEST_NOTE_TEXT = 640 };

/* rank.c. `body` may be NULL, and is taken over. */
void tell_bench(const char *type, const char *text, json_t *body);
_Noreturn void give_up(const char *format, ...) PRINTF_LIKE(1, 2);
void *find_symbol(void *library, const char *name);
