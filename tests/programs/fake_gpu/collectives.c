/*
 * What `bench` calls. Each call is done when it returns. For a sweep to have something to find, FAKE_KNOBS may hold
 * "NAME=value:fast", ":crash" or ":hang"; without a fast setting an all-reduce then takes 40 ms.
 */
#include "tests/programs/fake_gpu/fake_gpu.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void post(struct ncclComm *comm, int to, const void *bytes, size_t size)
{
    char draft[192], path[192];

    snprintf(draft, sizeof draft, "%s.draft.%d", comm->id.bytes, comm->rank);
    snprintf(path, sizeof path, "%s.%d.%d.%u", comm->id.bytes, comm->rank, to, comm->sent[to]++);

    FILE *file = fopen(draft, "w");
    fwrite(bytes, 1, size, file);
    fclose(file);
    rename(draft, path);
}

static void fetch(struct ncclComm *comm, int from, void *bytes, size_t size)
{
    char path[192];
    FILE *file = NULL;

    snprintf(path, sizeof path, "%s.%d.%d.%u", comm->id.bytes, from, comm->rank, comm->received[from]++);
    while (!(file = fopen(path, "r")))
        usleep(100);
    if (fread(bytes, 1, size, file) != size)
        abort();
    fclose(file);
    remove(path);
}

static bool has_knob(const char *effect)
{
    const char *knobs = getenv("FAKE_KNOBS");
    char knob[256];

    for (char **entry = environ; knobs && *entry; entry++)
        if (snprintf(knob, sizeof knob, "%s:%s", *entry, effect) > 0 && strstr(knobs, knob))
            return true;
    return false;
}

static void obey_knobs(void)
{
    if (has_knob("crash"))
        raise(SIGKILL);
    while (has_knob("hang"))
        pause();
    usleep(has_knob("fast") ? 0 : 40000);
}

/* Each rank gets the sum, or the minimum, of what lies `stride` bytes further on for each rank. */
static int reduce(const char *in, size_t stride, void *out, size_t count, int type, int operation,
                  struct ncclComm *comm)
{
    const size_t size = count * (type == FAKE_DOUBLE ? sizeof(double) : sizeof(float));
    float *share = malloc(size), *floats = out;
    double *doubles = out, other = 0;

    for (int rank = 0; rank < comm->size; rank++)
        post(comm, rank, in + (size_t)rank * stride, size);
    fetch(comm, 0, out, size);
    for (int rank = 1; rank < comm->size; rank++) {
        fetch(comm, rank, type == FAKE_DOUBLE ? (void *)&other : share, size);
        for (size_t i = 0; type == FAKE_FLOAT && i < count; i++)
            floats[i] += share[i];
        if (type == FAKE_DOUBLE)
            *doubles = operation != FAKE_MINIMUM ? *doubles + other : other < *doubles ? other : *doubles;
    }
    free(share);
    return 0;
}

int reduce_reals(const void *in, void *out, size_t count, int type, int operation, struct ncclComm *comm)
{
    if (type == FAKE_FLOAT && getenv("FAKE_KNOBS"))
        obey_knobs();
    return reduce(in, 0, out, count, type, operation, comm);
}

int ncclReduceScatter(const void *in, void *out, size_t count, int type, int operation, struct ncclComm *comm)
{
    return reduce(in, count * sizeof(float), out, count, type, operation, comm);
}

int ncclAllGather(const void *in, float *out, size_t count, UNUSED int type, struct ncclComm *comm)
{
    for (int rank = 0; rank < comm->size; rank++)
        post(comm, rank, in, count * sizeof *out);
    for (int rank = 0; rank < comm->size; rank++)
        fetch(comm, rank, out + (size_t)rank * count, count * sizeof *out);
    out[count - 1] += (float)has_fault(comm->rank, "gather");
    return 0;
}

int ncclBroadcast(const void *in, void *out, size_t count, UNUSED int type, int root, struct ncclComm *comm)
{
    for (int rank = 0; comm->rank == root && rank < comm->size; rank++)
        post(comm, rank, in, count * sizeof(float));
    fetch(comm, root, out, count * sizeof(float));
    return 0;
}

int ncclSend(const void *in, size_t count, UNUSED int type, int peer, struct ncclComm *comm)
{
    post(comm, peer, in, count * sizeof(float));
    return 0;
}

int ncclRecv(void *out, size_t count, UNUSED int type, int peer, struct ncclComm *comm)
{
    fetch(comm, peer, out, count * sizeof(float));
    return 0;
}

int cuStreamSynchronize(void)
{
    return 0;
}

int cuMemGetInfo_v2(size_t *free_bytes, size_t *total)
{
    *free_bytes = *total = 4 << 20;
    return 0;
}

/* It also writes the log's two lines that name a transport. */
int ncclGetVersion(int *version)
{
    FILE *log = fopen(getenv("NCCL_DEBUG_FILE"), "a");

    *version = 22809;
    fputs("NCCL INFO NET/Socket : Using [0]fake0:10.0.0.1<0>\n"
          "NCCL INFO Channel 00/0 : 0[0] -> 1[0] [send] via NET/Socket/0\n",
          log);
    return fclose(log);
}
