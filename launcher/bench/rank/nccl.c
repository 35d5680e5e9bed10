/* NCCL, on a communicator from libcommtune. */
#include "launcher/bench/rank/rank.h"

#include "core/inventory/inventory.h"
#include "core/model/node/visible_gpus.h"
#include "core/slurm/conf.h"
#include "core/util/os/environment.h"
#include "lib/runtime.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { NCCL_FLOAT = 7, NCCL_DOUBLE = 8, NCCL_MINIMUM = 3 };

/* Functions that libcommtune does not load. */
#define NCCL_FUNCTIONS(X)                                                                                          \
    X(ncclGetVersion, int *version)                                                                                \
    X(ncclAllGather, const void *in, void *out, size_t count, int type, struct ncclComm *comm, cuda_stream stream) \
    X(ncclReduceScatter, const void *in, void *out, size_t count, int type, int operation, struct ncclComm *comm,  \
      cuda_stream stream)                                                                                          \
    X(ncclBroadcast, const void *in, void *out, size_t count, int type, int root, struct ncclComm *comm,           \
      cuda_stream stream)                                                                                          \
    X(ncclSend, const void *in, size_t count, int type, int peer, struct ncclComm *comm, cuda_stream stream)       \
    X(ncclRecv, void *out, size_t count, int type, int peer, struct ncclComm *comm, cuda_stream stream)

static struct {
    int (*cuMemGetInfo_v2)(size_t *free, size_t *total);
    int (*cuStreamSynchronize)(cuda_stream stream);
    NCCL_FUNCTIONS(DECLARE_FUNCTION)
} api;

#define MAX_FLOATS (UINT64_MAX / sizeof(float))

static commtune_comm comm;
static commtune_error failure;
static char *scratch;

static void must(bool works)
{
    if (!works)
        rank_fail("%s", failure.message);
}

static int all_to_all(const char *in, char *out, size_t count)
{
    nccl.ncclGroupStart();
    for (int peer = 0; peer < comm.size; peer++) {
        const size_t part = (size_t)peer * count * sizeof(float);

        must(nccl_ok(api.ncclSend(in + part, count, NCCL_FLOAT, peer, comm.nccl, comm.stream), "ncclSend", &failure));
        must(nccl_ok(api.ncclRecv(out + part, count, NCCL_FLOAT, peer, comm.nccl, comm.stream), "ncclRecv", &failure));
    }
    return nccl.ncclGroupEnd();
}

static int enqueue(enum collective collective, const char *in, char *out, size_t count)
{
    switch (collective) {
    case ALL_REDUCE:
        return nccl.ncclAllReduce((cuda_pointer)in, (cuda_pointer)out, count, NCCL_FLOAT, NCCL_SUM, comm.nccl,
                                  comm.stream);
    case ALL_GATHER:
        return api.ncclAllGather(in, out, count, NCCL_FLOAT, comm.nccl, comm.stream);
    case REDUCE_SCATTER:
        return api.ncclReduceScatter(in, out, count, NCCL_FLOAT, NCCL_SUM, comm.nccl, comm.stream);
    case BROADCAST:
        return api.ncclBroadcast(in, out, count, NCCL_FLOAT, 0, comm.nccl, comm.stream);
    default:
        return all_to_all(in, out, count);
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

    must(cuda_ok(api.cuStreamSynchronize(comm.stream), "cuStreamSynchronize", &failure) &&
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

static void *put(void *to, const void *from, size_t size)
{
    must(CUDA(&failure, cuMemcpyHtoD_v2, (cuda_pointer)to, from, size));
    return to;
}

static void *get(void *to, const void *from, size_t size)
{
    must(CUDA(&failure, cuMemcpyDtoH_v2, to, (cuda_pointer)from, size));
    return to;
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
    wait_for_ranks();
}

/* GPUs that Slurm does not manage are free to use. The driver stays unopened, since a fork may follow. */
bool has_own_gpu(void)
{
    const struct conf_value managed = slurm_conf_get("slurm.conf", "GresTypes");

    return (managed.has_file && !strstr(managed.text, "gpu") && !getenv("CUDA_VISIBLE_DEVICES") &&
            access("/dev/nvidiactl", R_OK | W_OK) == 0) ||
           job_may_have_gpus(&process_environment);
}

struct backend open_nccl(struct arena *arena, uint32_t gpus_per_task)
{
    commtune_options options = COMMTUNE_OPTIONS_INIT;
    const commtune_bootstrap_transport transport = start_ranks(gpus_per_task, &options.device);
    size_t free_bytes = 0, total = 0;
    int version = 0;

    capture_nccl_log();
    if (commtune_init_transport(&transport, &options, &comm, &failure) != COMMTUNE_OK)
        rank_fail("%s%s", failure.message,
                  strstr(failure.message, "no NCCL")
                      ? "; put the folder of libnccl.so.2 into LD_LIBRARY_PATH, or use --backend mpi"
                      : "");

    void *driver = dlopen("libcuda.so.1", RTLD_NOW), *library = dlopen("libnccl.so.2", RTLD_NOW);
    api.cuMemGetInfo_v2 = find_symbol(driver, "cuMemGetInfo_v2");
    api.cuStreamSynchronize = find_symbol(driver, "cuStreamSynchronize");
    NCCL_FUNCTIONS(LOAD_FUNCTION)
    api.ncclGetVersion(&version);
    must(cuda_ok(api.cuMemGetInfo_v2(&free_bytes, &total), "cuMemGetInfo", &failure));
    scratch = allocate(sizeof(double));
    const char *name = arena_format(arena, "%d.%d.%d", version / 10000, version / 100 % 100, version % 100);
    return (struct backend){comm.rank, comm.size, name,  free_bytes, MAX_FLOATS, false,     allocate,
                            put,       get,       start, finish,     combine,    close_nccl};
}
