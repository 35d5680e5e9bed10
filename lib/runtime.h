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

/* Each call's return type, symbol and parameters. An int result is 0 on success. */
#define CUDA_CALLS(X)                                                       \
    X(int, cuInit, unsigned flags)                                          \
    X(int, cuGetErrorString, int result, const char **text)                 \
    X(int, cuDeviceGetCount, int *count)                                    \
    X(int, cuDeviceGet, int *device, int index)                             \
    X(int, cuDeviceGetPCIBusId, char *text, int size, int device)           \
    X(int, cuDeviceGetUuid_v2, char uuid[16], int device)                   \
    X(int, cuDevicePrimaryCtxRetain, cuda_context *context, int device)     \
    X(int, cuCtxSetCurrent, cuda_context context)                           \
    X(int, cuStreamCreate, cuda_stream *stream, unsigned flags)             \
    X(int, cuStreamQuery, cuda_stream stream)                               \
    X(int, cuStreamDestroy_v2, cuda_stream stream)                          \
    X(int, cuMemAlloc_v2, cuda_pointer *pointer, size_t size)               \
    X(int, cuMemFree_v2, cuda_pointer pointer)                              \
    X(int, cuMemcpyHtoD_v2, cuda_pointer to, const void *from, size_t size) \
    X(int, cuMemcpyDtoH_v2, void *to, cuda_pointer from, size_t size)

#define NCCL_CALLS(X)                                                                                           \
    X(const char *, ncclGetErrorString, int result)                                                             \
    X(const char *, ncclGetLastError, struct ncclComm *comm)                                                    \
    X(int, ncclGetUniqueId, struct nccl_id *id)                                                                 \
    X(int, ncclGroupStart, void)                                                                                \
    X(int, ncclGroupEnd, void)                                                                                  \
    X(int, ncclCommInitRankConfig, struct ncclComm **comm, int size, struct nccl_id id, int rank, void *config) \
    X(int, ncclCommGetAsyncError, struct ncclComm *comm, int *result)                                           \
    X(int, ncclAllReduce, cuda_pointer in, cuda_pointer out, size_t count, int type, int operation,             \
      struct ncclComm *comm, cuda_stream stream)                                                                \
    X(int, ncclCommAbort, struct ncclComm *comm)                                                                \
    X(int, ncclCommDestroy, struct ncclComm *comm)

#define DECLARE_CALL(type, name, ...) type (*name)(__VA_ARGS__); /* NOLINT(bugprone-macro-parentheses) */
extern struct cuda {
    CUDA_CALLS(DECLARE_CALL)
} cuda;
extern struct nccl {
    NCCL_CALLS(DECLARE_CALL)
} nccl;

bool load_runtimes(commtune_error *error);

/* True for success. Otherwise the error says which call failed, and why. */
bool cuda_ok(int result, const char *call, commtune_error *error);
bool nccl_ok(int result, const char *call, commtune_error *error);

#define CUDA(error, call, ...) cuda_ok(cuda.call(__VA_ARGS__), #call, error)
#define NCCL(error, call, ...) nccl_ok(nccl.call(__VA_ARGS__), #call, error)
