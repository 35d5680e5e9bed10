/*
 * Stands in for the CUDA driver and NCCL where there is no GPU. Device memory is host memory, and ranks meet through
 * files in the current folder. FAKE_GPUS is the number of devices; FAKE_FAULT is "RANK die|hang|fail|miscount|gather".
 */
#pragma once

#include "lib/runtime.h"

#define UNUSED __attribute__((unused))

enum { FAKE_FLOAT = 7, FAKE_DOUBLE = 8, FAKE_MINIMUM = 3, MOST_FAKE_RANKS = 16 };

struct ncclComm {
    struct nccl_id id;
    int rank, size;
    int32_t *values;
    size_t count;
    unsigned sent[MOST_FAKE_RANKS], received[MOST_FAKE_RANKS];
};

bool has_fault(int rank, const char *kind);

/* collectives.c */
int reduce_reals(const void *in, void *out, size_t count, int type, int operation, struct ncclComm *comm);
