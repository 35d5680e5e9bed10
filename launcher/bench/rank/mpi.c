/* MPI, loaded at run time. Open MPI's handles are addresses of its symbols, and MPICH's are fixed numbers. */
#include "launcher/bench/rank/rank.h"

#include "core/inventory/host.h"
#include "core/util/os/environment.h"
#include "core/util/os/file.h"
#include "core/util/string.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef intptr_t handle;

#define MPI_FUNCTIONS(X)                                                                                      \
    X(MPI_Init, void *argc, void *argv)                                                                       \
    X(MPI_Finalize, void)                                                                                     \
    X(MPI_Get_library_version, char *text, int *length)                                                       \
    X(MPI_Comm_rank, handle comm, int *rank)                                                                  \
    X(MPI_Comm_size, handle comm, int *size)                                                                  \
    X(MPI_Allreduce, handle in, void *out, int count, handle type, handle operation, handle comm)             \
    X(MPI_Reduce_scatter_block, handle in, void *out, int count, handle type, handle operation, handle comm)  \
    X(MPI_Allgather, handle in, int in_count, handle in_type, void *out, int count, handle type, handle comm) \
    X(MPI_Alltoall, handle in, int in_count, handle in_type, void *out, int count, handle type, handle comm)  \
    X(MPI_Bcast, void *buffer, int count, handle type, int root, handle comm)

static struct {
    MPI_FUNCTIONS(DECLARE_FUNCTION)
    int rank;
} api;

static struct handles {
    handle world, floats, doubles, sum, minimum, in_place;
} handles = {0x44000000, 0x4c00040a, 0x4c00080b, 0x58000003, 0x58000002, -1};

/* A failed call ends the process by itself, through MPI's default error handler. */
static void start(enum collective collective, const char *in, char *out, size_t count, bool in_place)
{
    const handle source = in_place ? handles.in_place : (handle)in;

    if (collective == BROADCAST && api.rank == 0 && !in_place)
        memcpy(out, in, count * sizeof(float));
    if (collective == BROADCAST)
        api.MPI_Bcast(out, (int)count, handles.floats, 0, handles.world);
    else if (collective == ALL_REDUCE || collective == REDUCE_SCATTER)
        (collective == ALL_REDUCE ? api.MPI_Allreduce : api.MPI_Reduce_scatter_block)(
            source, out, (int)count, handles.floats, handles.sum, handles.world);
    else
        (collective == ALL_GATHER ? api.MPI_Allgather : api.MPI_Alltoall)(source, (int)count, handles.floats, out,
                                                                          (int)count, handles.floats, handles.world);
}

static double combine(double value, bool minimum)
{
    double result = 0;

    api.MPI_Allreduce((handle)&value, &result, 1, handles.doubles, minimum ? handles.minimum : handles.sum,
                      handles.world);
    return result;
}

static char *allocate(size_t size)
{
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (memory == MAP_FAILED)
        rank_fail("mmap of %zu bytes failed: %s", size, strerror(errno));
    return memory;
}

static void close_mpi(void)
{
    api.MPI_Finalize();
}

/* A task's share of what is free, within what Slurm gave the job. */
static uint64_t free_memory(struct arena *arena)
{
    const uint64_t per_node = env_number("SLURM_MEM_PER_NODE", 0), per_cpu = env_number("SLURM_MEM_PER_CPU", 0);
    const uint64_t granted = (per_node ? per_node : per_cpu * env_number("SLURM_CPUS_ON_NODE", 1)) << 20;
    const char *kibibytes = labelled_value(arena, "/proc/meminfo", "MemAvailable");
    const uint64_t available = kibibytes ? strtoull(kibibytes, NULL, 10) << 10 : granted;

    return (granted ? SMALLER(granted, available) : available) / own_local_tasks();
}

/* The installation of the mpirun in PATH comes first, and then the family that fits the step's PMI. */
static void *load_library(struct arena *arena)
{
    static const char *const for_pmix = "libmpi.so.40 libmpi.so.12 libmpich.so.12",
                             *const for_pmi = "libmpi.so.12 libmpich.so.12 libmpi.so.40";
    char mpirun[PATH_MAX], name[32];
    const char *own = find_in_path(getenv("PATH"), "mpirun", X_OK, mpirun, sizeof mpirun)
                          ? arena_format(arena, "%.*s../lib/", (int)(path_name(mpirun) - mpirun), mpirun)
                          : "";
    void *library = NULL;

    for (int pass = 0; pass < 2; pass++)
        for (const char *cursor = getenv("PMIX_RANK") ? for_pmix : for_pmi;
             !library && list_next(&cursor, " ", name, sizeof name);)
            library = dlopen(arena_format(arena, "%s%s", pass == 0 ? own : "", name), RTLD_NOW | RTLD_GLOBAL);
    if (!library)
        rank_fail("the step has no GPU, and there is no MPI library: load an MPI's module, or ask srun for GPUs");
    return library;
}

struct backend open_mpi(struct arena *arena)
{
    enum { LONGEST_VERSION = 8192 };
    void *library = load_library(arena);
    char *version = ARENA_NEW(arena, char, LONGEST_VERSION);
    int size = 0, length = 0;

    if (dlsym(library, "ompi_mpi_comm_world"))
        handles = (struct handles){
            (handle)find_symbol(library, "ompi_mpi_comm_world"), (handle)find_symbol(library, "ompi_mpi_float"),
            (handle)find_symbol(library, "ompi_mpi_double"),     (handle)find_symbol(library, "ompi_mpi_op_sum"),
            (handle)find_symbol(library, "ompi_mpi_op_min"),     1};
    MPI_FUNCTIONS(LOAD_FUNCTION)
    api.MPI_Init(NULL, NULL);
    api.MPI_Comm_rank(handles.world, &api.rank);
    api.MPI_Comm_size(handles.world, &size);
    api.MPI_Get_library_version(version, &length);
    version[strcspn(version, ",\n")] = '\0';
    for (char *tab = version; (tab = strchr(tab, '\t'));)
        *tab = ' ';
    if ((uint32_t)size != env_number("SLURM_STEP_NUM_TASKS", 1))
        rank_fail("%s gets no PMI from srun, so each task runs as a job of its own: give the right --mpi after --",
                  version);
    return (struct backend){api.rank, size, version, free_memory(arena), INT_MAX, true, allocate, memcpy, memcpy,
                            start,    NULL, combine, close_mpi};
}
