#include "lib/gpu.h"

#include "core/util/clock.h"
#include "core/util/os/environment.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* Under Slurm, mpirun's ranks inherit their daemon's SLURM_LOCALID, so that one comes last. */
static int device_of_rank(int device_count)
{
    static const char *const names[] = {"COMM_TUNE_GPU",     "OMPI_COMM_WORLD_LOCAL_RANK",
                                        "MPI_LOCALRANKID",   "MV2_COMM_WORLD_LOCAL_RANK",
                                        "PALS_LOCAL_RANKID", "SLURM_LOCALID"};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const uint64_t number = environment_number(&process_environment, names[i], INT_MAX, UINT64_MAX);

        if (number != UINT64_MAX)
            return (int)(number % (uint64_t)device_count);
    }
    return 0;
}

static void open_gpus(void *context, const struct worker *worker)
{
    struct gpu_work *work = context;
    commtune_error *error = &work->error;
    int visible = 0;

    (void)worker;

    if (!load_runtimes(error) || !CUDA(error, cuInit, 0) || !CUDA(error, cuDeviceGetCount, &visible))
        return;
    if (visible == 0 || work->wanted >= visible) {
        set_error(error, COMMTUNE_UNAVAILABLE, "device %d was requested, but %d are visible", LARGER(work->wanted, 0),
                  visible);
        return;
    }
    const int first = work->wanted == -1 ? device_of_rank(visible) : LARGER(work->wanted, 0);
    work->count = work->wanted == EVERY_DEVICE ? SMALLER(visible, MAX_DEVICES) : 1;
    for (int i = 0, device = 0; i < work->count; i++) {
        struct gpu *gpu = &work->gpus[i];

        gpu->comm.device = first + i;
        if (!CUDA(error, cuDeviceGet, &device, first + i) ||
            !CUDA(error, cuDeviceGetPCIBusId, gpu->pci, sizeof gpu->pci, device) ||
            !CUDA(error, cuDeviceGetUuid_v2, gpu->uuid, device) ||
            !CUDA(error, cuDevicePrimaryCtxRetain, &gpu->context, device))
            return;
    }
}

struct worker *start_opening_gpus(int wanted, commtune_error *error)
{
    return start_worker(open_gpus, free, &(struct gpu_work){.wanted = wanted}, sizeof(struct gpu_work), error);
}

enum { TEST_VALUES = 256 };

/* Small, so that the sum over any number of ranks fits. */
static int32_t test_value(int rank, int index)
{
    return (rank + index) % 251 + 1;
}

/* Waits for the communicator, which the caller's configuration may have made non-blocking, and for its stream. */
static bool wait_until_idle(struct gpu_work *work, struct gpu *gpu)
{
    commtune_error *error = &work->error;

    for (int state = 0; !work->worker->abandoned; pause_briefly()) {
        if (!NCCL(error, ncclCommGetAsyncError, gpu->comm.nccl, &state) || !nccl_ok(state, "NCCL", error))
            return false;
        const int progress = work->reducing ? cuda.cuStreamQuery(gpu->comm.stream) : 0;
        if (state != NCCL_IN_PROGRESS && progress != CUDA_NOT_READY)
            return cuda_ok(progress, "cuStreamQuery", error);
    }
    return FAIL_WITH(error, COMMTUNE_TIMEOUT, "the bootstrap was cancelled");
}

static bool prepare_test(struct gpu_work *work, struct gpu *gpu)
{
    int32_t values[TEST_VALUES];

    for (int i = 0; i < TEST_VALUES; i++)
        values[i] = test_value(gpu->comm.rank, i);
    return CUDA(&work->error, cuStreamCreate, &gpu->comm.stream, 0) &&
           CUDA(&work->error, cuMemAlloc_v2, &gpu->buffer, sizeof values) &&
           CUDA(&work->error, cuMemcpyHtoD_v2, gpu->buffer, values, sizeof values);
}

static bool init_comm(struct gpu_work *work, struct gpu *gpu)
{
    return NCCL(&work->error, ncclCommInitRankConfig, &gpu->comm.nccl, gpu->comm.size, work->id, gpu->comm.rank,
                *work->config ? work->config : NULL);
}

static bool start_test(struct gpu_work *work, struct gpu *gpu)
{
    work->reducing = true;
    return NCCL(&work->error, ncclAllReduce, gpu->buffer, gpu->buffer, TEST_VALUES, NCCL_INT32, NCCL_SUM,
                gpu->comm.nccl, gpu->comm.stream);
}

static bool check_test(struct gpu_work *work, struct gpu *gpu)
{
    commtune_error *error = &work->error;
    int32_t values[TEST_VALUES];

    if (!wait_until_idle(work, gpu) || !CUDA(error, cuMemcpyDtoH_v2, values, gpu->buffer, sizeof values))
        return false;
    for (int i = 0; i < TEST_VALUES; i++) {
        int32_t sum = 0;

        for (int rank = 0; rank < gpu->comm.size; rank++)
            sum += test_value(rank, i);
        if (values[i] != sum)
            return FAIL_WITH(error, COMMTUNE_WRONG_RESULT, "the test all-reduce gave %d instead of %d", values[i], sum);
    }
    return CUDA(error, cuMemFree_v2, gpu->buffer);
}

/* One thread's collective calls for several GPUs must be a group, or the first waits for the second for ever. */
static bool on_each_gpu(struct gpu_work *work, bool (*step)(struct gpu_work *, struct gpu *), bool group)
{
    bool done = true;

    if (group)
        nccl.ncclGroupStart();
    for (struct gpu *gpu = work->gpus; done && gpu < work->gpus + work->count; gpu++)
        done = CUDA(&work->error, cuCtxSetCurrent, gpu->context) && step(work, gpu);
    const int result = group ? nccl.ncclGroupEnd() : 0;
    return done && nccl_ok(result, "ncclGroupEnd", &work->error);
}

static void init_and_test(void *context, const struct worker *worker)
{
    struct gpu_work *work = context;

    work->worker = worker;
    if (on_each_gpu(work, prepare_test, false) && on_each_gpu(work, init_comm, work->count > 1) &&
        on_each_gpu(work, wait_until_idle, false) && on_each_gpu(work, start_test, work->count > 1))
        on_each_gpu(work, check_test, false);
}

static void abort_comms(void *context, const struct worker *worker)
{
    const struct gpu_work *work = context;

    (void)worker;
    for (const struct gpu *gpu = work->gpus; gpu < work->gpus + work->count; gpu++)
        if (gpu->comm.nccl)
            nccl.ncclCommAbort(gpu->comm.nccl);
}

/* An abort can hang too, so it gets a thread of its own. */
static void discard(void *context)
{
    enum { ABORT_WAIT_MS = 200 };
    struct gpu_work *work = context;
    struct worker *worker = work->claimed ? NULL : start_worker(abort_comms, free, work, sizeof *work, &work->error);

    free(work);
    if (worker) {
        worker_wait(worker, now_ms() + ABORT_WAIT_MS);
        worker_release(worker);
    }
}

struct worker *start_comm_init(struct gpu_work work, int first_rank, int size, const void *config,
                               commtune_error *error)
{
    const size_t config_size = config ? *(const size_t *)config : 0;

    if (config && (config_size < sizeof config_size || config_size > sizeof work.config)) {
        set_error(error, COMMTUNE_BAD_ARGUMENT, "nccl_config must start from NCCL_CONFIG_INITIALIZER");
        return NULL;
    }
    if (config)
        memcpy(work.config, config, config_size);
    for (int i = 0; i < work.count; i++)
        work.gpus[i].comm = (commtune_comm){.rank = first_rank + i, .size = size, .device = work.gpus[i].comm.device};
    return start_worker(init_and_test, discard, &work, sizeof work, error);
}
