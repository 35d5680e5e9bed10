/* Errors of NVIDIA GPUs. NVML reports them to any user, but only those that happen while it listens. */
#include "core/diagnose/sample/sampler.h"

#include "core/util/clock.h"
#include "core/util/os/worker.h"

#include <dlfcn.h>
#include <malloc.h>

/* One error is often followed by others, so only the first of a series is kept. */
enum { SERIES_MS = 60000 };

static _Atomic uint32_t first_xid;
static _Atomic int64_t latest_at;

static void note_xid(uint32_t xid)
{
    enum { XID_PROCESS_CLEANUP = 45, XID_MEMORY_REMAPPED = 63, XID_CORRECTED_ERRORS = 92 };

    if (xid == XID_PROCESS_CLEANUP || xid == XID_MEMORY_REMAPPED || xid == XID_CORRECTED_ERRORS)
        return;
    if (!first_xid || now_ms() - latest_at > SERIES_MS)
        first_xid = xid;
    latest_at = now_ms();
}

/* Every call of NVML returns 0 on success. */
static void wait_for_events(__attribute__((unused)) void *context, __attribute__((unused)) const struct worker *worker)
{
    enum { MOST_GPUS = 64, EVENT_XID = 8, NVML_TIMEOUT = 10, WAIT_MS = 3600000 };
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW), *events = NULL, *device = NULL;
    struct {
        void *device;
        unsigned long long type, xid;
        unsigned gpu_instance, compute_instance;
    } event;

    if (!library)
        return;
    int (*const init)(void) = dlsym(library, "nvmlInit_v2");
    int (*const create)(void **) = dlsym(library, "nvmlEventSetCreate");
    int (*const by_index)(unsigned, void **) = dlsym(library, "nvmlDeviceGetHandleByIndex_v2");
    int (*const subscribe)(void *, unsigned long long, void *) = dlsym(library, "nvmlDeviceRegisterEvents");
    int (*const wait)(void *, void *, unsigned) = dlsym(library, "nvmlEventSetWait_v2");
    bool listens = false;

    if (!init || !create || !by_index || !subscribe || !wait || init() != 0 || create(&events) != 0)
        return;
    for (unsigned index = 0; index < MOST_GPUS; index++)
        listens |= by_index(index, &device) == 0 && subscribe(device, EVENT_XID, events) == 0;
    malloc_trim(0);
    while (listens) {
        const int result = wait(events, &event, WAIT_MS);

        if (result == 0)
            note_xid((uint32_t)event.xid);
        listens = result == 0 || result == NVML_TIMEOUT;
    }
}

void listen_for_xids(void)
{
    static struct worker *listener;

    if (!listener)
        listener = worker_start(wait_for_events, NULL, NULL);
}

uint32_t xid_shortly_before(int64_t moment)
{
    return latest_at >= moment - SERIES_MS ? first_xid : 0;
}
