/* MPI, loaded at run time. Open MPI's handles are the addresses of its symbols, and those of MPICH's family fixed
 * numbers. */
#include "launcher/bench/rank/rank.h"

#include "core/inventory/host.h"
#include "core/util/os/environment.h"
#include "core/util/os/file.h"
#include "core/util/string.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef intptr_t handle;

static struct {
    int (*MPI_Init)(void *argc, void *argv);
    int (*MPI_Finalize)(void);
    int (*MPI_Get_library_version)(char *text, int *length);
    int (*MPI_Comm_rank)(handle comm, int *rank);
    int (*MPI_Comm_size)(handle comm, int *size);
    int (*MPI_Allreduce)(handle in, void *out, int count, handle type, handle operation, handle comm);
    int (*MPI_Reduce_scatter_block)(handle in, void *out, int count, handle type, handle operation, handle comm);
    int (*MPI_Allgather)(handle in, int in_count, handle in_type, void *out, int count, handle type, handle comm);
    int (*MPI_Alltoall)(handle in, int in_count, handle in_type, void *out, int count, handle type, handle comm);
    int (*MPI_Bcast)(void *buffer, int count, handle type, int root, handle comm);
    int rank;
} mpi;

static struct handles {
    handle world, floats, doubles, sum, minimum, in_place;
} handles = {0x44000000, 0x4c00040a, 0x4c00080b, 0x58000003, 0x58000002, -1};

#define LOAD(name) mpi.name = find_symbol(library, #name)

/* A failed call ends the process by itself, through MPI's default error handler. */
static void start(enum collective collective, const char *in, char *out, size_t count, bool in_place)
{
    const handle source = in_place ? handles.in_place : (handle)in;

    if (collective == BROADCAST && mpi.rank == 0 && !in_place)
        memcpy(out, in, count * sizeof(float));
    if (collective == BROADCAST)
        mpi.MPI_Bcast(out, (int)count, handles.floats, 0, handles.world);
    else if (collective == ALL_REDUCE || collective == REDUCE_SCATTER)
        (collective == ALL_REDUCE ? mpi.MPI_Allreduce : mpi.MPI_Reduce_scatter_block)(
            source, out, (int)count, handles.floats, handles.sum, handles.world);
    else
        (collective == ALL_GATHER ? mpi.MPI_Allgather : mpi.MPI_Alltoall)(source, (int)count, handles.floats, out,
                                                                          (int)count, handles.floats, handles.world);
}

static void finish(void)
{
}

static double combine(double value, bool minimum)
{
    double result = 0;

    mpi.MPI_Allreduce((handle)&value, &result, 1, handles.doubles, minimum ? handles.minimum : handles.sum,
                      handles.world);
    return result;
}

static char *allocate(size_t size)
{
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (memory == MAP_FAILED)
        give_up("cannot allocate %zu bytes", size);
    return memory;
}

static void put(char *to, const void *from, size_t size)
{
    memcpy(to, from, size);
}

static void get(void *to, const char *from, size_t size)
{
    memcpy(to, from, size);
}

static void close_mpi(void)
{
    mpi.MPI_Finalize();
}

/* A task's share of what is free, within what Slurm gave the job. */
static uint64_t free_memory(struct arena *arena)
{
    const uint64_t a_node = env_number("SLURM_MEM_PER_NODE", 0), a_cpu = env_number("SLURM_MEM_PER_CPU", 0);
    const uint64_t granted = (a_node ? a_node : a_cpu * env_number("SLURM_CPUS_ON_NODE", 1)) << 20;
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
        give_up("the step has no GPU, and there is no MPI library: load an MPI's module, or ask srun for GPUs");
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
    LOAD(MPI_Init);
    LOAD(MPI_Finalize);
    LOAD(MPI_Get_library_version);
    LOAD(MPI_Comm_rank);
    LOAD(MPI_Comm_size);
    LOAD(MPI_Allreduce);
    LOAD(MPI_Reduce_scatter_block);
    LOAD(MPI_Allgather);
    LOAD(MPI_Alltoall);
    LOAD(MPI_Bcast);
    mpi.MPI_Init(NULL, NULL);
    mpi.MPI_Comm_rank(handles.world, &mpi.rank);
    mpi.MPI_Comm_size(handles.world, &size);
    mpi.MPI_Get_library_version(version, &length);
    version[strcspn(version, ",\n")] = '\0';
    for (char *tab = version; (tab = strchr(tab, '\t'));)
        *tab = ' ';
    if ((uint32_t)size != env_number("SLURM_STEP_NUM_TASKS", 1))
        give_up("%s gets no PMI from srun, and takes each task for a job: name the right --mpi behind --", version);
    return (struct backend){mpi.rank, size,   version, free_memory(arena), INT_MAX, true, allocate, put, get,
                            start,    finish, combine, close_mpi};
}
