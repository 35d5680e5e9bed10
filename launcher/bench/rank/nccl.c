/* NCCL, on a communicator from libcommtune. */
#include "launcher/bench/rank/rank.h"

#include "core/inventory/inventory.h"
#include "core/model/node/visible_gpus.h"
#include "core/slurm/conf.h"
#include "core/util/os/environment.h"
#include "core/util/string.h"
#include "launcher/bench/rank/meeting.h"
#include "lib/runtime.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { NCCL_FLOAT = 7, NCCL_DOUBLE = 8, NCCL_MINIMUM = 3 };

/* What the library itself has no use for. */
static struct {
    int (*cuMemGetInfo_v2)(size_t *free, size_t *total);
    int (*cuStreamSynchronize)(cuda_stream stream);
    int (*ncclGetVersion)(int *version);
    int (*ncclAllGather)(const void *in, void *out, size_t count, int type, struct ncclComm *comm, cuda_stream stream);
    int (*ncclReduceScatter)(const void *in, void *out, size_t count, int type, int operation, struct ncclComm *comm,
                             cuda_stream stream);
    int (*ncclBroadcast)(const void *in, void *out, size_t count, int type, int root, struct ncclComm *comm,
                         cuda_stream stream);
    int (*ncclSend)(const void *in, size_t count, int type, int peer, struct ncclComm *comm, cuda_stream stream);
    int (*ncclRecv)(void *out, size_t count, int type, int peer, struct ncclComm *comm, cuda_stream stream);
} more;

static commtune_comm comm;
static commtune_error failure;
static char *scratch;

#define LOAD(library, name) more.name = find_symbol(library, #name)

static void must(bool works)
{
    if (!works)
        give_up("%s", failure.message);
}

static void exchange_with_all(const char *in, char *out, size_t count)
{
    nccl.ncclGroupStart();
    for (int peer = 0; peer < comm.size; peer++) {
        const size_t part = (size_t)peer * count * sizeof(float);

        must(nccl_ok(more.ncclSend(in + part, count, NCCL_FLOAT, peer, comm.nccl, comm.stream), "ncclSend", &failure));
        must(nccl_ok(more.ncclRecv(out + part, count, NCCL_FLOAT, peer, comm.nccl, comm.stream), "ncclRecv", &failure));
    }
}

static int enqueue(enum collective collective, const char *in, char *out, size_t count)
{
    switch (collective) {
    case ALL_REDUCE:
        return nccl.ncclAllReduce((cuda_pointer)in, (cuda_pointer)out, count, NCCL_FLOAT, NCCL_SUM, comm.nccl,
                                  comm.stream);
    case ALL_GATHER:
        return more.ncclAllGather(in, out, count, NCCL_FLOAT, comm.nccl, comm.stream);
    case REDUCE_SCATTER:
        return more.ncclReduceScatter(in, out, count, NCCL_FLOAT, NCCL_SUM, comm.nccl, comm.stream);
    case BROADCAST:
        return more.ncclBroadcast(in, out, count, NCCL_FLOAT, 0, comm.nccl, comm.stream);
    default:
        exchange_with_all(in, out, count);
        return nccl.ncclGroupEnd();
    }
}

static void start(enum collective collective, const char *in, char *out, size_t count, bool in_place)
{
    (void)in_place; /* NCCL sees that from the addresses */
    must(nccl_ok(enqueue(collective, in, out, count), collective_names[collective], &failure));
}

static void finish(void)
{
    int state = 0;

    must(cuda_ok(more.cuStreamSynchronize(comm.stream), "cuStreamSynchronize", &failure) &&
         NCCL(&failure, ncclCommGetAsyncError, comm.nccl, &state) && nccl_ok(state, "NCCL", &failure));
}

static char *allocate(size_t size)
{
    union {
        cuda_pointer number;
        char *address;
    } memory = {0};

    must(CUDA(&failure, cuMemAlloc_v2, &memory.number, size));
    return memory.address;
}

static void put(char *to, const void *from, size_t size)
{
    must(CUDA(&failure, cuMemcpyHtoD_v2, (cuda_pointer)to, from, size));
}

static void get(void *to, const char *from, size_t size)
{
    must(CUDA(&failure, cuMemcpyDtoH_v2, to, (cuda_pointer)from, size));
}

static double combine(double value, bool minimum)
{
    put(scratch, &value, sizeof value);
    must(NCCL(&failure, ncclAllReduce, (cuda_pointer)scratch, (cuda_pointer)scratch, 1, NCCL_DOUBLE,
              minimum ? NCCL_MINIMUM : NCCL_SUM, comm.nccl, comm.stream));
    finish();
    get(&value, scratch, sizeof value);
    return value;
}

static void close_nccl(void)
{
    report_transports();
    commtune_destroy(&comm);
    leave_meeting();
}

/* GPUs that Slurm does not manage are free to use. The driver stays unopened, since a fork may follow. */
bool has_own_gpu(void)
{
    const struct conf_value managed = slurm_conf_get("slurm.conf", "GresTypes");

    return (managed.has_file && !strstr(managed.text, "gpu") && !getenv("CUDA_VISIBLE_DEVICES") &&
            access("/dev/nvidiactl", R_OK | W_OK) == 0) ||
           job_may_have_gpus(&process_environment);
}

struct backend open_nccl(struct arena *arena, uint32_t gpus_a_task)
{
    const struct meeting meeting = join_meeting(gpus_a_task);
    commtune_options options = COMMTUNE_OPTIONS_INIT;
    size_t free_bytes = 0, total = 0;
    int version = 0;

    capture_nccl_log();
    options.device = meeting.device;
    if (commtune_init_courier(&meeting.courier, &options, &comm, &failure) != COMMTUNE_OK)
        give_up("%s%s", failure.message,
                strstr(failure.message, "no NCCL")
                    ? "; put the folder of libnccl.so.2 into LD_LIBRARY_PATH, or use --backend mpi"
                    : "");

    void *driver = dlopen("libcuda.so.1", RTLD_NOW), *library = dlopen("libnccl.so.2", RTLD_NOW);
    LOAD(driver, cuMemGetInfo_v2);
    LOAD(driver, cuStreamSynchronize);
    LOAD(library, ncclGetVersion);
    LOAD(library, ncclAllGather);
    LOAD(library, ncclReduceScatter);
    LOAD(library, ncclBroadcast);
    LOAD(library, ncclSend);
    LOAD(library, ncclRecv);
    more.ncclGetVersion(&version);
    must(cuda_ok(more.cuMemGetInfo_v2(&free_bytes, &total), "cuMemGetInfo", &failure));
    scratch = allocate(sizeof(double));
    return (struct backend){comm.rank,
                            comm.size,
                            arena_format(arena, "%d.%d.%d", version / 10000, version / 100 % 100, version % 100),
                            free_bytes,
                            UINT64_MAX / sizeof(float),
                            false,
                            allocate,
                            put,
                            get,
                            start,
                            finish,
                            combine,
                            close_nccl};
}
