/* What libcommtune calls. */
#include "tests/programs/fake_gpu/fake_gpu.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct CUstream_st {
    struct ncclComm *reducing;
};

bool has_fault(int rank, const char *kind)
{
    const char *fault = getenv("FAKE_FAULT");
    char wanted[32];

    snprintf(wanted, sizeof wanted, "%d %s", rank, kind);
    return fault && strcmp(fault, wanted) == 0;
}

static FILE *open_share(const struct ncclComm *comm, int rank, const char *mode)
{
    char path[160];

    snprintf(path, sizeof path, "%s.%d", comm->id.bytes, rank);
    return fopen(path, mode);
}

static void *host(cuda_pointer pointer)
{
    void *address = NULL;

    memcpy(&address, &pointer, sizeof address);
    return address;
}

#define SUCCEEDS(name) \
    int name(void)     \
    {                  \
        return 0;      \
    }

SUCCEEDS(cuInit)
SUCCEEDS(cuDevicePrimaryCtxRetain)
SUCCEEDS(cuCtxSetCurrent)
SUCCEEDS(cuGetErrorString)
SUCCEEDS(cuMemFree_v2)
SUCCEEDS(cuStreamDestroy_v2)
SUCCEEDS(ncclGroupStart)
SUCCEEDS(ncclGroupEnd)
SUCCEEDS(ncclCommAbort)
SUCCEEDS(ncclCommDestroy)

int cuDeviceGetCount(int *count)
{
    const char *given = getenv("FAKE_GPUS");

    *count = given ? (int)strtol(given, NULL, 10) : 2;
    return 0;
}

int cuDeviceGet(int *device, int index)
{
    *device = index;
    return 0;
}

int cuDeviceGetPCIBusId(char *text, int size, int device)
{
    return snprintf(text, (size_t)size, "0000:%02x:00.0", device) < 0;
}

int cuDeviceGetUuid_v2(char *uuid, int device)
{
    memset(uuid, device, 16);
    return 0;
}

int cuStreamCreate(cuda_stream *stream, UNUSED unsigned flags)
{
    return (*stream = calloc(1, sizeof **stream)) == NULL;
}

int cuMemAlloc_v2(void **pointer, size_t size)
{
    return (*pointer = malloc(size)) == NULL;
}

int cuMemcpyHtoD_v2(cuda_pointer to, const void *from, size_t size)
{
    return memcpy(host(to), from, size) == NULL;
}

int cuMemcpyDtoH_v2(void *to, cuda_pointer from, size_t size)
{
    return memcpy(to, host(from), size) == NULL;
}

/* The all-reduce is done once every rank's share can be read whole. */
int cuStreamQuery(cuda_stream stream)
{
    const struct ncclComm *comm = stream->reducing;
    int32_t share[1024];

    memset(comm->values, 0, comm->count * sizeof *share);
    for (int rank = 0; rank < comm->size; rank++) {
        FILE *file = open_share(comm, rank, "r");
        const size_t got = file ? fread(share, sizeof *share, comm->count, file) : 0;

        if (file)
            fclose(file);
        if (got != comm->count)
            return CUDA_NOT_READY;
        for (size_t i = 0; i < got; i++)
            comm->values[i] += share[i] + has_fault(comm->rank, "miscount");
    }
    return 0;
}

const char *ncclGetErrorString(UNUSED int result)
{
    return "a staged fault";
}

const char *ncclGetLastError(UNUSED struct ncclComm *comm)
{
    return "";
}

int ncclGetUniqueId(struct nccl_id *id)
{
    static int count;

    return snprintf(id->bytes, sizeof id->bytes, "nccl-%d-%d", getpid(), count++) < 0;
}

int ncclCommInitRankConfig(struct ncclComm **comm, int size, struct nccl_id id, int rank, const char *config)
{
    if (!getenv("NCCL_DEBUG_FILE"))
        printf("nccl-called %s\n", config ? config + sizeof(size_t) : "without a configuration");
    fflush(stdout);
    if (has_fault(rank, "die"))
        raise(SIGKILL);
    while (has_fault(rank, "hang"))
        pause();
    *comm = malloc(sizeof **comm);
    **comm = (struct ncclComm){id, rank, size};
    return has_fault(rank, "fail");
}

int ncclCommGetAsyncError(UNUSED struct ncclComm *comm, int *result)
{
    return *result = 0;
}

int ncclAllReduce(cuda_pointer in, cuda_pointer out, size_t count, int type, int operation, struct ncclComm *comm,
                  cuda_stream stream)
{
    if (type == FAKE_FLOAT || type == FAKE_DOUBLE)
        return reduce_reals(host(in), host(out), count, type, operation, comm);

    FILE *file = open_share(comm, comm->rank, "w");

    fwrite(host(in), sizeof(int32_t), count, file);
    comm->values = host(out);
    comm->count = count;
    stream->reducing = comm;
    return fclose(file);
}
