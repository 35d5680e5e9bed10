/* mpicc allreduce_mpi.c $(pkg-config --cflags --libs commtune) -lnccl -lcudart */
#include "allreduce.h"

#include <commtune_mpi.h>

int main(int argc, char **argv)
{
    commtune_comm comm;
    commtune_error error;

    MPI_Init(&argc, &argv);
    if (commtune_init_mpi(MPI_COMM_WORLD, NULL, &comm, &error) != COMMTUNE_OK) {
        fprintf(stderr, "%s\n", error.message);
        return MPI_Abort(MPI_COMM_WORLD, 1);
    }
    const int status = all_reduce(&comm);
    commtune_destroy(&comm);
    MPI_Finalize();
    return status;
}
