#include "lib/runtime.h"

#include <dlfcn.h>
#include <pthread.h>

struct cuda cuda;
struct nccl nccl;
static commtune_error load_error;

#define LOAD_CUDA(type, name, ...) &&(cuda.name = dlsym(driver, #name))
#define LOAD_NCCL(type, name, ...) &&(nccl.name = dlsym(library, #name))

/* The program's own NCCL comes first: it is the one that will be given the communicator. */
static void load(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW), *library = RTLD_DEFAULT;

    if (!driver)
        set_error(&load_error, COMMTUNE_UNAVAILABLE, "there is no CUDA driver (dlopen failed: %s)", dlerror());
    else if (!(true CUDA_CALLS(LOAD_CUDA)))
        set_error(&load_error, COMMTUNE_UNAVAILABLE, "the CUDA driver is older than 11.4 (dlsym failed: %s)",
                  dlerror());
    else if (!dlsym(library, "ncclGetUniqueId") && !(library = dlopen("libnccl.so.2", RTLD_NOW)))
        set_error(&load_error, COMMTUNE_UNAVAILABLE, "there is no NCCL (dlopen failed: %s)", dlerror());
    else if (!(true NCCL_CALLS(LOAD_NCCL)))
        set_error(&load_error, COMMTUNE_UNAVAILABLE, "NCCL is older than 2.14 (dlsym failed: %s)", dlerror());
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
