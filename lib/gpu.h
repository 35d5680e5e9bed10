/* The two workers that call CUDA and NCCL. One opens the GPUs, and the next creates and tests the communicators. */
#pragma once

#include "lib/runtime.h"

enum { MAX_DEVICES = 64, EVERY_DEVICE = -2 };

struct gpu {
    cuda_context context;
    char pci[20], uuid[16];
    commtune_comm comm;
    cuda_pointer buffer;
};

/* A worker's context. The second worker starts from a copy of the first one's. */
struct gpu_work {
    int wanted; /* an index, -1 for this rank's GPU, or EVERY_DEVICE */
    struct gpu gpus[MAX_DEVICES];
    int count;
    struct nccl_id id;
    size_t config[128]; /* an ncclConfig_t, which starts with its size; all zeros for none */
    const struct worker *worker;
    bool reducing; /* the test all-reduce has started */
    bool claimed;  /* the caller took the communicators. Otherwise they are aborted when the worker is released. */
    commtune_error error;
};

/* Both return NULL, with the error set, where the worker cannot start. */
struct worker *start_opening_gpus(int wanted, commtune_error *error);
struct worker *start_comm_init(struct gpu_work work, int first_rank, int size, const void *config,
                               commtune_error *error);
