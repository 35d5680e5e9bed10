/*
 * abi: prints the constants and layouts of release 0.2.0 as the headers that it was built with have them.
 * abi DEVICE [BYTES]: starts one rank, and prints its status and device. The options end at an unreadable page, and
 * BYTES is added to their size.
 */
#include "commtune_mpi.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define CONSTANT(name) printf("%s = %ld\n", #name, (long)(name))
#define HAS_TYPE(value, type) __builtin_types_compatible_p(__typeof__(value), type)
#define MEMBER(parent, name, type)                              \
    _Static_assert(HAS_TYPE(((parent *)0)->name, type), #name); \
    CONSTANT(offsetof(parent, name))

_Static_assert(HAS_TYPE(commtune_init_pmix,
                        commtune_status(const commtune_options *, commtune_comm *, commtune_error *)),
               "pmix");
_Static_assert(HAS_TYPE(commtune_init_all,
                        commtune_status(const commtune_options *, commtune_comm *, int, int *, commtune_error *)),
               "all");
_Static_assert(HAS_TYPE(commtune_init_courier, commtune_status(const commtune_courier *, const commtune_options *,
                                                               commtune_comm *, commtune_error *)),
               "courier");
_Static_assert(HAS_TYPE(commtune_init_mpi,
                        commtune_status(MPI_Comm, const commtune_options *, commtune_comm *, commtune_error *)),
               "mpi");
_Static_assert(HAS_TYPE(commtune_destroy, void(commtune_comm *)), "destroy");

static void print_constants(void)
{
    const commtune_options defaults = COMMTUNE_OPTIONS_INIT;

    CONSTANT(COMMTUNE_OK);
    CONSTANT(COMMTUNE_BAD_ARGUMENT);
    CONSTANT(COMMTUNE_UNAVAILABLE);
    CONSTANT(COMMTUNE_RANK_MISSING);
    CONSTANT(COMMTUNE_DUPLICATE_GPU);
    CONSTANT(COMMTUNE_TIMEOUT);
    CONSTANT(COMMTUNE_FAILED);
    CONSTANT(COMMTUNE_WRONG_RESULT);
    CONSTANT(COMMTUNE_MPI_TAG);
    CONSTANT(defaults.size == sizeof defaults);
    CONSTANT(defaults.timeout_seconds);
    CONSTANT(defaults.device);
    CONSTANT(defaults.nccl_config == NULL);
}

/* Only the options carry their size, so only they may grow. */
static void print_layouts(void)
{
    MEMBER(commtune_options, size, size_t);
    MEMBER(commtune_options, timeout_seconds, double);
    MEMBER(commtune_options, device, int);
    MEMBER(commtune_options, nccl_config, const void *);
    CONSTANT(sizeof(commtune_error));
    MEMBER(commtune_error, status, commtune_status);
    MEMBER(commtune_error, rank, int);
    MEMBER(commtune_error, node, char[64]);
    MEMBER(commtune_error, message, char[512]);
    CONSTANT(sizeof(commtune_comm));
    MEMBER(commtune_comm, nccl, struct ncclComm *);
    MEMBER(commtune_comm, stream, struct CUstream_st *);
    MEMBER(commtune_comm, rank, int);
    MEMBER(commtune_comm, size, int);
    MEMBER(commtune_comm, device, int);
    CONSTANT(sizeof(commtune_courier));
    MEMBER(commtune_courier, rank, int);
    MEMBER(commtune_courier, size, int);
    MEMBER(commtune_courier, context, void *);
    MEMBER(commtune_courier, start, int (*)(void *, void *, size_t));
    MEMBER(commtune_courier, poll, int (*)(void *));
    MEMBER(commtune_courier, job_rank, int (*)(void *, int));
}

static int start_alone(__attribute__((unused)) void *context, __attribute__((unused)) void *bytes,
                       __attribute__((unused)) size_t size)
{
    return 0;
}

static int poll_alone(__attribute__((unused)) void *context)
{
    return 1;
}

static int start_rank(int device, size_t size)
{
    static const struct {
        size_t size;
        char text[8];
    } config = {sizeof config, "mine"};
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const commtune_courier courier = {.size = 1, .start = start_alone, .poll = poll_alone};
    commtune_options options = COMMTUNE_OPTIONS_INIT;
    commtune_comm comm = {0};

    if (pages == MAP_FAILED || mprotect(pages + page, page, PROT_NONE) != 0)
        return 1;
    options.size = size;
    options.device = device;
    options.nccl_config = &config;
    void *placed = memcpy(pages + page - size, &options, size < sizeof options ? size : sizeof options);
    const commtune_status status = commtune_init_courier(&courier, placed, &comm, NULL);
    printf("status %d device %d\n", status, comm.device);
    commtune_destroy(&comm);
    return 0;
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return start_rank((int)strtol(argv[1], NULL, 10),
                          sizeof(commtune_options) + (argc > 2 ? (size_t)strtol(argv[2], NULL, 10) : 0));
    print_constants();
    print_layouts();
    return 0;
}
