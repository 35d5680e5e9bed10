#include "lib/runtime.h"

#include <dlfcn.h>
#include <pthread.h>

struct cuda cuda;
struct nccl nccl;
static commtune_error load_error;

#define LOAD(library, table, name) (((table).name = dlsym(library, #name)) != NULL)

static bool load_cuda(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);

    if (!library)
        return FAIL_WITH(&load_error, COMMTUNE_UNAVAILABLE, "there is no CUDA driver (dlopen failed: %s)", dlerror());
    return (LOAD(library, cuda, cuInit) && LOAD(library, cuda, cuGetErrorString) &&
            LOAD(library, cuda, cuDeviceGetCount) && LOAD(library, cuda, cuDeviceGet) &&
            LOAD(library, cuda, cuDeviceGetPCIBusId) && LOAD(library, cuda, cuDeviceGetUuid_v2) &&
            LOAD(library, cuda, cuDevicePrimaryCtxRetain) && LOAD(library, cuda, cuCtxSetCurrent) &&
            LOAD(library, cuda, cuStreamCreate) && LOAD(library, cuda, cuStreamQuery) &&
            LOAD(library, cuda, cuStreamDestroy_v2) && LOAD(library, cuda, cuMemAlloc_v2) &&
            LOAD(library, cuda, cuMemFree_v2) && LOAD(library, cuda, cuMemcpyHtoD_v2) &&
            LOAD(library, cuda, cuMemcpyDtoH_v2)) ||
           FAIL_WITH(&load_error, COMMTUNE_UNAVAILABLE, "the CUDA driver is older than 11.4 (dlsym failed: %s)",
                     dlerror());
}

/* The program's own NCCL comes first: it is the one that will be given the communicator. */
static bool load_nccl(void)
{
    void *library = RTLD_DEFAULT;

    if (!dlsym(library, "ncclGetUniqueId") && !(library = dlopen("libnccl.so.2", RTLD_NOW)))
        return FAIL_WITH(&load_error, COMMTUNE_UNAVAILABLE, "there is no NCCL (dlopen failed: %s)", dlerror());
    return (LOAD(library, nccl, ncclGetErrorString) && LOAD(library, nccl, ncclGetLastError) &&
            LOAD(library, nccl, ncclGetUniqueId) && LOAD(library, nccl, ncclGroupStart) &&
            LOAD(library, nccl, ncclGroupEnd) && LOAD(library, nccl, ncclCommInitRankConfig) &&
            LOAD(library, nccl, ncclCommGetAsyncError) && LOAD(library, nccl, ncclAllReduce) &&
            LOAD(library, nccl, ncclCommAbort) && LOAD(library, nccl, ncclCommDestroy)) ||
           FAIL_WITH(&load_error, COMMTUNE_UNAVAILABLE, "NCCL is older than 2.14 (dlsym failed: %s)", dlerror());
}

static void load(void)
{
    if (load_cuda())
        load_nccl();
}

bool load_runtimes(commtune_error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, load);
    if (load_error.status != COMMTUNE_OK)
        *error = load_error;
    return load_error.status == COMMTUNE_OK;
}

bool cuda_ok(int result, const char *call, commtune_error *error)
{
    enum { STUB_LIBRARY = 34, NO_DEVICE = 100 };
    const char *text = NULL;

    if (result == 0)
        return true;
    cuda.cuGetErrorString(result, &text);
    return FAIL_WITH(error, result == NO_DEVICE || result == STUB_LIBRARY ? COMMTUNE_UNAVAILABLE : COMMTUNE_FAILED,
                     "%s failed: %s (%d)", call, text ? text : "unknown error", result);
}

bool nccl_ok(int result, const char *call, commtune_error *error)
{
    return result == 0 || result == NCCL_IN_PROGRESS ||
           FAIL_WITH(error, COMMTUNE_FAILED, "%s failed: %s (%d). %s", call, nccl.ncclGetErrorString(result), result,
                     nccl.ncclGetLastError(NULL));
}
