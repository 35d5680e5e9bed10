/* The two errands on the GPUs: opening them, and making a proven communicator on them. */
#pragma once

#include "core/util/os/worker.h"
#include "lib/runtime.h"

enum { MAX_DEVICES = 64, EVERY_DEVICE = -2 };

struct gpu {
    int index;
    cuda_context context;
    char pci[20];
    char uuid[16];
};

struct opening {
    struct worker *worker;
    int wanted; /* an index, -1 for this rank's GPU, or EVERY_DEVICE */
    struct gpu gpus[MAX_DEVICES];
    int count;
    commtune_error error;
};

struct member {
    struct gpu gpu;
    commtune_comm comm;
    cuda_pointer buffer;
};

struct joining {
    struct worker *worker;
    const struct worker *thread; /* the same, for the thread, which may run before `worker` is set */
    struct nccl_id id;
    struct member members[MAX_DEVICES];
    int count;
    bool has_config, claimed;
    _Alignas(max_align_t) char config[1024];
    commtune_error error;
};

/* Both return NULL, with the error set, where the errand cannot start. */
struct opening *start_opening(int wanted, commtune_error *error);
struct joining *start_joining(const struct opening *opening, const struct nccl_id *id, int first_rank, int size,
                              const void *config, commtune_error *error);

/* What an errand has come to so far: one that is still at work has timed out. */
commtune_error opening_result(const struct opening *opening);
commtune_error joining_result(const struct joining *joining);

/* Hands the communicators to the caller. Otherwise they are aborted when the errand is released. */
void claim_comms(struct joining *joining, commtune_comm *comms);
