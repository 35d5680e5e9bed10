/*
 * gpu_bootstrap MODE, on a real GPU:
 *   by-hand, library   time a bootstrap up to its first all-reduce
 *   non-blocking       passes a configuration, and shows that the communicator kept it
 *   killed             rank 1 is killed during the bootstrap
 *   alone              all GPUs of one process, each with its PCI address
 */
#include "commtune_mpi.h"

#include <cuda_runtime.h>
#include <nccl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static int by_hand(int rank, int size)
{
    ncclUniqueId id;
    ncclComm_t comm = NULL;
    cudaStream_t stream = NULL;
    int *buffer = NULL;

    return (rank == 0 && ncclGetUniqueId(&id)) || MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD) ||
           cudaSetDevice(0) || ncclCommInitRank(&comm, size, id, rank) || cudaStreamCreate(&stream) ||
           cudaMalloc((void **)&buffer, 1024) || ncclAllReduce(buffer, buffer, 256, ncclInt32, ncclSum, comm, stream) ||
           cudaStreamSynchronize(stream);
}

static int alone(void)
{
    commtune_comm comms[64];
    commtune_error error;
    char pci[32];
    int count = 0;

    if (commtune_init_all(NULL, comms, 64, &count, &error) != COMMTUNE_OK)
        return puts(error.message), 1;
    for (int i = 0; i < count; i++) {
        cudaDeviceGetPCIBusId(pci, sizeof pci, comms[i].device);
        printf("device %d is %s\n", comms[i].device, pci);
        commtune_destroy(&comms[i]);
    }
    return 0;
}

static void die(int number)
{
    (void)number;
    raise(SIGKILL);
}

int main(int argc, char **argv)
{
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    commtune_options options = COMMTUNE_OPTIONS_INIT;
    commtune_comm comm = {0};
    commtune_error error = {0};
    const char *mode = argv[1];
    int rank = 0, size = 0, failed = 0;

    if (strcmp(mode, "alone") == 0)
        return alone();
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Barrier(MPI_COMM_WORLD);
    config.blocking = 0;
    options.nccl_config = strcmp(mode, "non-blocking") == 0 ? &config : NULL;
    if (strcmp(mode, "killed") == 0 && rank == 1 && signal(SIGALRM, die) != SIG_ERR)
        ualarm((useconds_t)strtol(argv[2], NULL, 10) * 1000, 0);

    const double start = MPI_Wtime();
    failed = strcmp(mode, "by-hand") == 0 ? by_hand(rank, size)
                                          : commtune_init_mpi(MPI_COMM_WORLD, &options, &comm, &error) != COMMTUNE_OK;
    printf("rank %d %s in %.3f s %s\n", rank, failed ? "failed" : "booted", MPI_Wtime() - start, error.message);
    if (!failed && options.nccl_config)
        printf("finalize gives: %s\n", ncclGetErrorString(ncclCommFinalize(comm.nccl)));
    fflush(stdout);
    return failed ? 1 : MPI_Finalize();
}
