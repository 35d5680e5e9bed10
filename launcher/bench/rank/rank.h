/* `comm-tune rank`: one of bench's tasks. It is a program of its own, and any failure ends it. */
#pragma once

#include "core/util/string.h"
#include "launcher/bench/workload.h"
#include "launcher/commands.h"
#include "lib/library.h"

/* NCCL or MPI. Addresses are the GPU's under NCCL, and the host's under MPI. */
struct backend {
    int rank, size;
    const char *version;
    uint64_t free_bytes, max_elements;
    bool scatters_to_start; /* an in-place reduce-scatter leaves its result at the start of the buffer */

    char *(*allocate)(size_t size);
    void *(*put)(void *to, const void *from, size_t size); /* from the host */
    void *(*get)(void *to, const void *from, size_t size); /* to the host */
    void (*start)(enum collective collective, const char *in, char *out, size_t count, bool in_place);
    void (*finish)(void);                          /* optional: waits for what was started */
    double (*combine)(double value, bool minimum); /* over all ranks; otherwise their sum */
    void (*close)(void);
};

bool has_own_gpu(void);
struct backend open_nccl(struct arena *arena, uint32_t gpus_per_task);
struct backend open_mpi(struct arena *arena);

/* bootstrap.c. A task with several GPUs forks one rank for each, and sets `device` to that rank's GPU. */
commtune_bootstrap_transport start_ranks(uint32_t gpus_per_task, int *device);
void wait_for_ranks(void);
/* nccl_log.c. NCCL has no call that names its transports, so they are read from its log. */
void capture_nccl_log(void);
struct strings find_transports(struct arena *arena, const char *log);
void report_transports(void);
/* measure.c */
void measure_workload(struct arena *arena, const struct backend *backend, const struct workload *workload);

/* Slurm cuts a line at 1,024 bytes, and another task's may come between the parts. */
enum { MAX_MESSAGE_TEXT = 640 };

/* rank.c. `body` may be NULL, and is taken over. */
void send_to_bench(const char *type, const char *text, json_t *body);
_Noreturn void rank_fail(const char *format, ...) PRINTF_LIKE(1, 2);
void *find_symbol(void *library, const char *name);

/* For a list of functions as X(name, parameters...): the members of a struct, and their loading into `api`. */
#define DECLARE_FUNCTION(name, ...) int (*name)(__VA_ARGS__);
#define LOAD_FUNCTION(name, ...) api.name = find_symbol(library, #name);
