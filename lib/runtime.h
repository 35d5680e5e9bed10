/* CUDA's driver and NCCL, loaded at run time. These few declarations are all that the build needs of either. */
#pragma once

#include "lib/library.h"

typedef struct CUctx_st *cuda_context;
typedef struct CUstream_st *cuda_stream;
typedef unsigned long long cuda_pointer;

struct nccl_id {
    char bytes[128];
};

enum { CUDA_NOT_READY = 600, NCCL_IN_PROGRESS = 7, NCCL_INT32 = 2, NCCL_SUM = 0 };

/* Every call returns 0 on success. The members have their symbols' names. */
struct cuda {
    int (*cuInit)(unsigned flags);
    int (*cuGetErrorString)(int result, const char **text);
    int (*cuDeviceGetCount)(int *count);
    int (*cuDeviceGet)(int *device, int index);
    int (*cuDeviceGetPCIBusId)(char *text, int size, int device);
    int (*cuDeviceGetUuid_v2)(char uuid[16], int device);
    int (*cuDevicePrimaryCtxRetain)(cuda_context *context, int device);
    int (*cuCtxSetCurrent)(cuda_context context);
    int (*cuStreamCreate)(cuda_stream *stream, unsigned flags);
    int (*cuStreamQuery)(cuda_stream stream);
    int (*cuStreamDestroy_v2)(cuda_stream stream);
    int (*cuMemAlloc_v2)(cuda_pointer *pointer, size_t size);
    int (*cuMemFree_v2)(cuda_pointer pointer);
    int (*cuMemcpyHtoD_v2)(cuda_pointer to, const void *from, size_t size);
    int (*cuMemcpyDtoH_v2)(void *to, cuda_pointer from, size_t size);
};

struct nccl {
    const char *(*ncclGetErrorString)(int result);
    const char *(*ncclGetLastError)(struct ncclComm *comm);
    int (*ncclGetUniqueId)(struct nccl_id *id);
    int (*ncclGroupStart)(void);
    int (*ncclGroupEnd)(void);
    int (*ncclCommInitRankConfig)(struct ncclComm **comm, int size, struct nccl_id id, int rank, void *config);
    int (*ncclCommGetAsyncError)(struct ncclComm *comm, int *result);
    int (*ncclAllReduce)(cuda_pointer in, cuda_pointer out, size_t count, int type, int operation,
                         struct ncclComm *comm, cuda_stream stream);
    int (*ncclCommAbort)(struct ncclComm *comm);
    int (*ncclCommDestroy)(struct ncclComm *comm);
};

extern struct cuda cuda;
extern struct nccl nccl;

bool load_runtimes(commtune_error *error);

/* True for success. Otherwise the error says which call failed, and why. */
bool cuda_ok(int result, const char *call, commtune_error *error);
bool nccl_ok(int result, const char *call, commtune_error *error);

#define CUDA(error, call, ...) cuda_ok(cuda.call(__VA_ARGS__), #call, error)
#define NCCL(error, call, ...) nccl_ok(nccl.call(__VA_ARGS__), #call, error)
