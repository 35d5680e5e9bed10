#include "lib/gpu.h"

#include "core/util/clock.h"
#include "core/util/os/environment.h"

#include <errno.h>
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

static bool open_gpu(struct gpu *gpu, int index, commtune_error *error)
{
    int device = 0;

    gpu->index = index;
    return CUDA(error, cuDeviceGet, &device, index) &&
           CUDA(error, cuDeviceGetPCIBusId, gpu->pci, sizeof gpu->pci, device) &&
           CUDA(error, cuDeviceGetUuid_v2, gpu->uuid, device) &&
           CUDA(error, cuDevicePrimaryCtxRetain, &gpu->context, device);
}

static void open_gpus(void *context, const struct worker *worker)
{
    struct opening *opening = context;
    commtune_error *error = &opening->error;
    int visible = 0;

    (void)worker;

    if (!load_runtimes(error) || !CUDA(error, cuInit, 0) || !CUDA(error, cuDeviceGetCount, &visible))
        return;
    if (visible == 0 || opening->wanted >= visible) {
        set_error(error, COMMTUNE_UNAVAILABLE, "device %d is wanted, and %d are visible", LARGER(opening->wanted, 0),
                  visible);
        return;
    }
    const int first = opening->wanted == -1 ? device_of_rank(visible) : LARGER(opening->wanted, 0);
    opening->count = opening->wanted == EVERY_DEVICE ? SMALLER(visible, MAX_DEVICES) : 1;
    for (int i = 0; i < opening->count && open_gpu(&opening->gpus[i], first + i, error); i++)
        continue;
}

static void *refuse_start(void *context, commtune_error *error)
{
    set_error(error, COMMTUNE_FAILED, "cannot start a thread: %s", strerror(errno));
    free(context);
    return NULL;
}

struct opening *start_opening(int wanted, commtune_error *error)
{
    struct opening *opening = calloc(1, sizeof *opening);

    if (opening) {
        opening->wanted = wanted;
        opening->worker = worker_start(open_gpus, free, opening);
    }
    return opening && opening->worker ? opening : refuse_start(opening, error);
}

enum { PROOF_VALUES = 256 };

/* Small, so that the sum over any number of ranks fits. */
static int32_t proof_value(int rank, int index)
{
    return (rank + index) % 251 + 1;
}

/* Waits for a communicator that the caller's configuration made non-blocking, and then for its stream. */
static bool settle(struct joining *joining, const struct member *member, bool stream_too)
{
    commtune_error *error = &joining->error;

    while (!joining->thread->abandoned) {
        int state = 0;

        if (!NCCL(error, ncclCommGetAsyncError, member->comm.nccl, &state) || !nccl_ok(state, "NCCL", error))
            return false;
        const int progress = stream_too ? cuda.cuStreamQuery(member->comm.stream) : 0;
        if (state != NCCL_IN_PROGRESS && progress != CUDA_NOT_READY)
            return cuda_ok(progress, "the test all-reduce", error);
        pause_briefly();
    }
    return REFUSE(error, COMMTUNE_TIMEOUT, "it was given up");
}

static bool prepare(struct joining *joining, struct member *member)
{
    commtune_error *error = &joining->error;
    int32_t values[PROOF_VALUES];

    for (int i = 0; i < PROOF_VALUES; i++)
        values[i] = proof_value(member->comm.rank, i);
    return CUDA(error, cuStreamCreate, &member->comm.stream, 0) &&
           CUDA(error, cuMemAlloc_v2, &member->buffer, sizeof values) &&
           CUDA(error, cuMemcpyHtoD_v2, member->buffer, values, sizeof values);
}

static bool begin(struct joining *joining, struct member *member)
{
    return NCCL(&joining->error, ncclCommInitRankConfig, &member->comm.nccl, member->comm.size, joining->id,
                member->comm.rank, joining->has_config ? joining->config : NULL);
}

static bool await_begun(struct joining *joining, struct member *member)
{
    return settle(joining, member, false);
}

static bool reduce(struct joining *joining, struct member *member)
{
    return NCCL(&joining->error, ncclAllReduce, member->buffer, member->buffer, PROOF_VALUES, NCCL_INT32, NCCL_SUM,
                member->comm.nccl, member->comm.stream);
}

static bool check(struct joining *joining, struct member *member)
{
    commtune_error *error = &joining->error;
    int32_t values[PROOF_VALUES];

    if (!settle(joining, member, true) || !CUDA(error, cuMemcpyDtoH_v2, values, member->buffer, sizeof values))
        return false;
    for (int i = 0; i < PROOF_VALUES; i++) {
        int32_t sum = 0;

        for (int rank = 0; rank < member->comm.size; rank++)
            sum += proof_value(rank, i);
        if (values[i] != sum)
            return REFUSE(error, COMMTUNE_WRONG_RESULT, "the test all-reduce gave %d in place of %d", values[i], sum);
    }
    return CUDA(error, cuMemFree_v2, member->buffer);
}

static bool on_each(struct joining *joining, bool (*step)(struct joining *, struct member *))
{
    for (struct member *member = joining->members; member < joining->members + joining->count; member++)
        if (!CUDA(&joining->error, cuCtxSetCurrent, member->gpu.context) || !step(joining, member))
            return false;
    return true;
}

/* One thread's calls for several GPUs must be a group, or the first waits for the second for ever. */
static bool on_each_together(struct joining *joining, bool (*step)(struct joining *, struct member *))
{
    if (joining->count == 1)
        return on_each(joining, step);
    nccl.ncclGroupStart();
    const bool started = on_each(joining, step);
    const int result = nccl.ncclGroupEnd();
    return started && nccl_ok(result, "ncclGroupEnd", &joining->error);
}

static void join(void *context, const struct worker *worker)
{
    struct joining *joining = context;

    joining->thread = worker;

    if (on_each(joining, prepare) && on_each_together(joining, begin) && on_each(joining, await_begun) &&
        on_each_together(joining, reduce))
        on_each(joining, check);
}

static void abort_comms(void *context, const struct worker *worker)
{
    const struct joining *joining = context;

    (void)worker;

    for (const struct member *member = joining->members; member < joining->members + joining->count; member++)
        if (member->comm.nccl)
            nccl.ncclCommAbort(member->comm.nccl);
}

/* An abort can hang too, so it gets a thread of its own. */
static void discard(void *context)
{
    enum { ABORT_WAIT_MS = 200 };
    struct joining *joining = context;
    struct worker *worker = joining->claimed ? NULL : worker_start(abort_comms, free, joining);

    if (!worker) {
        free(joining);
        return;
    }
    worker_wait(worker, now_ms() + ABORT_WAIT_MS);
    worker_release(worker);
}

/* The configuration is copied, since the errand may outlive the call. It starts with its own size. */
struct joining *start_joining(const struct opening *opening, const struct nccl_id *id, int first_rank, int size,
                              const void *config, commtune_error *error)
{
    const size_t config_size = config ? *(const size_t *)config : 0;

    if (config && (config_size < sizeof config_size || config_size > sizeof((struct joining *)NULL)->config)) {
        set_error(error, COMMTUNE_BAD_ARGUMENT, "nccl_config must start from NCCL_CONFIG_INITIALIZER");
        return NULL;
    }
    struct joining *joining = calloc(1, sizeof *joining);
    if (joining) {
        *joining = (struct joining){.id = *id, .count = opening->count, .has_config = config};
        if (config)
            memcpy(joining->config, config, config_size);
        for (int i = 0; i < opening->count; i++)
            joining->members[i] = (struct member){
                opening->gpus[i], {.rank = first_rank + i, .size = size, .device = opening->gpus[i].index}};
    }
    return joining && (joining->worker = worker_start(join, discard, joining)) ? joining : refuse_start(joining, error);
}

commtune_error opening_result(const struct opening *opening)
{
    return opening->worker->done ? opening->error
                                 : (commtune_error){COMMTUNE_TIMEOUT, -1, "", "CUDA did not start in time"};
}

commtune_error joining_result(const struct joining *joining)
{
    return joining->worker->done
               ? joining->error
               : (commtune_error){COMMTUNE_TIMEOUT, -1, "", "NCCL did not connect in time; is its network down?"};
}

void claim_comms(struct joining *joining, commtune_comm *comms)
{
    for (int i = 0; i < joining->count; i++)
        comms[i] = joining->members[i].comm;
    joining->claimed = true;
    cuda.cuCtxSetCurrent(joining->members[0].gpu.context);
}
