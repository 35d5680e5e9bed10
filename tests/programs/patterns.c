/*
 * patterns [NAME=VALUE...] [contiguous] [strided] [one-sided]: sets the variables, as a program that configures MPI
 * itself does, and then passes messages of several sizes round the ranks in each of the given ways.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST = 300007 };

static double out[2 * MOST], in[2 * MOST];
static int rank, next, previous;

static void contiguous(int count)
{
    MPI_Sendrecv(out, count, MPI_DOUBLE, next, 0, in, count, MPI_DOUBLE, previous, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
}

static void strided(int count)
{
    MPI_Datatype every_other = MPI_DATATYPE_NULL;

    MPI_Type_vector(count, 1, 2, MPI_DOUBLE, &every_other);
    MPI_Type_commit(&every_other);
    MPI_Sendrecv(out, 1, every_other, next, 0, in, count, MPI_DOUBLE, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Type_free(&every_other);
}

static void one_sided(int count)
{
    MPI_Win window = MPI_WIN_NULL;

    MPI_Win_create(in, sizeof in, sizeof *in, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_fence(0, window);
    MPI_Put(out, count, MPI_DOUBLE, next, 0, count, MPI_DOUBLE, window);
    MPI_Win_fence(0, window);
    MPI_Get(in + MOST, count, MPI_DOUBLE, next, 0, count, MPI_DOUBLE, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    if (in[MOST + count - 1] != rank)
        MPI_Abort(MPI_COMM_WORLD, 1);
}

static void pass_all_sizes(void (*pass)(int count))
{
    static const int counts[] = {1, 1001, 20011, MOST};

    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++) {
        in[counts[i] - 1] = -1;
        pass(counts[i]);
        if (in[counts[i] - 1] != previous)
            MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

int main(int argc, char **argv)
{
    int size = 0;

    for (int i = 1; i < argc; i++)
        if (strchr(argv[i], '='))
            putenv(argv[i]);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
    for (size_t i = 0; i < sizeof out / sizeof *out; i++)
        out[i] = rank;
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "contiguous") == 0)
            pass_all_sizes(contiguous);
        if (strcmp(argv[i], "strided") == 0)
            pass_all_sizes(strided);
        if (strcmp(argv[i], "one-sided") == 0)
            pass_all_sizes(one_sided);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        printf("exchange-ok %d ranks\n", size);
    MPI_Finalize();
    return 0;
}
