/* The part that both all-reduce examples share: what a program does once it has its communicator. */
#pragma once

#include <commtune.h>
#include <cuda_runtime.h>
#include <nccl.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { COUNT = 4 * 1024 * 1024, ROUNDS = 20 };

static double seconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Sums 16 MiB of floats over all ranks, and checks every one. Returns the exit status. */
static int all_reduce(const commtune_comm *comm)
{
    static float host[COUNT];
    float *in = NULL, *out = NULL;
    double start = 0;
    int failed = cudaMalloc((void **)&in, sizeof host) || cudaMalloc((void **)&out, sizeof host);

    for (int i = 0; i < COUNT; i++)
        host[i] = (float)(comm->rank + 1);
    failed = failed || cudaMemcpy(in, host, sizeof host, cudaMemcpyHostToDevice);
    for (int round = -1; round < ROUNDS && !failed; round++) {
        start = round == 0 ? seconds() : start;
        failed = ncclAllReduce(in, out, COUNT, ncclFloat, ncclSum, comm->nccl, comm->stream) ||
                 cudaStreamSynchronize(comm->stream);
    }
    const double rate = (double)sizeof host * ROUNDS / (seconds() - start) / 1e6;

    failed = failed || cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost);
    for (int i = 0; i < COUNT; i++)
        failed |= host[i] != (float)comm->size * (float)(comm->size + 1) / 2;
    printf("allreduce-%s rank %d of %d on GPU %d: %.0f MB/s\n", failed ? "failed" : "ok", comm->rank, comm->size,
           comm->device, rate);
    cudaFree(in);
    cudaFree(out);
    return failed;
}
