/* What the parts of the library share. Nothing in it may print or end the process. */
#pragma once

#include "core/util/os/worker.h"

#pragma GCC visibility push(default)
#include "include/commtune.h"
#pragma GCC visibility pop

/* Records an error with no rank. Yields false, as FAIL does. */
#define FAIL_WITH(error, status, ...) (set_error(error, status, __VA_ARGS__), false)
void set_error(commtune_error *error, commtune_status status, const char *format, ...) PRINTF_LIKE(3, 4);

/* Puts the rank and its node into an error, and in front of its message. */
void set_error_rank(commtune_error *error, int rank, const char *node);

struct settings {
    int64_t timeout_ms;
    int device;
    const void *nccl_config;
};

/* Starts a worker on a heap copy of `context`, since it may outlive the call. NULL, with the error set, on failure. */
struct worker *start_worker(void (*work)(void *, const struct worker *), void (*discard)(void *), const void *context,
                            size_t size, commtune_error *error);

bool read_settings(const commtune_options *options, struct settings *settings, commtune_error *error);

/* nodes.c */
void node_of_rank(const commtune_bootstrap_transport *transport, int rank, char *name, size_t size);

/* pmix.c: false unless this process has PMIx running. */
bool pmix_node_of(int job_rank, char *name, size_t size);
