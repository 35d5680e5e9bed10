/* libcommtune for MPI programs. This part is compiled into the program, so it works with any MPI and any version. */
#ifndef COMMTUNE_MPI_H
#define COMMTUNE_MPI_H

#include "commtune.h"

#include <mpi.h>
#include <stdlib.h>
#include <string.h>

/* Rank 0 sends each rank one message with this tag. No MPI_ANY_TAG receive may be pending on the communicator. */
#define COMMTUNE_MPI_TAG 32717

struct commtune_mpi_state {
    MPI_Comm mpi;
    int rank, size;
    MPI_Request *requests; /* followed by the message buffer */
    int count, done;
    void *bytes;
    size_t length;
};

/* Not a broadcast: in its tree, one missing rank would block others, which would then seem missing too. */
static inline int commtune_mpi_start(void *context, void *bytes, size_t length)
{
    struct commtune_mpi_state *state = (struct commtune_mpi_state *)context;
    int result = MPI_SUCCESS;

    state->bytes = bytes;
    state->length = length;
    state->requests = (MPI_Request *)malloc((size_t)state->size * sizeof(MPI_Request) + length);
    if (!state->requests)
        return -1;
    void *copy = memcpy(state->requests + state->size, bytes, length);
    for (int peer = 1; peer < (state->rank == 0 ? state->size : 2) && result == MPI_SUCCESS; peer++) {
        MPI_Request *request = &state->requests[state->count];

        result = state->rank == 0 ? MPI_Isend(copy, (int)length, MPI_BYTE, peer, COMMTUNE_MPI_TAG, state->mpi, request)
                                  : MPI_Irecv(copy, (int)length, MPI_BYTE, 0, COMMTUNE_MPI_TAG, state->mpi, request);
        state->count += result == MPI_SUCCESS;
    }
    return result == MPI_SUCCESS ? 0 : -1;
}

static inline int commtune_mpi_poll(void *context)
{
    struct commtune_mpi_state *state = (struct commtune_mpi_state *)context;

    if (!state->done && MPI_Testall(state->count, state->requests, &state->done, MPI_STATUSES_IGNORE) != MPI_SUCCESS)
        return -1;
    if (state->done && state->rank != 0 && state->bytes && state->requests)
        memcpy(state->bytes, state->requests + state->size, state->length);
    return state->done != 0;
}

static inline int commtune_mpi_job_rank(void *context, int rank)
{
    MPI_Group group, world;
    int job_rank = MPI_UNDEFINED;

    MPI_Comm_group(((struct commtune_mpi_state *)context)->mpi, &group);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_translate_ranks(group, 1, &rank, world, &job_rank);
    MPI_Group_free(&group);
    MPI_Group_free(&world);
    return job_rank == MPI_UNDEFINED ? -1 : job_rank;
}

/* MPI may still use the bytes of a message that never arrived, so those are left allocated. */
static inline void commtune_mpi_finish(struct commtune_mpi_state *state)
{
    if (state->count == 0 || commtune_mpi_poll(state) == 1) {
        free(state->requests);
        return;
    }
    for (int i = 0; i < state->count; i++) {
        if (state->requests[i] == MPI_REQUEST_NULL)
            continue;
        if (state->rank != 0)
            MPI_Cancel(&state->requests[i]);
        MPI_Request_free(&state->requests[i]);
    }
}

/* Every rank of `mpi` calls it, and keeps its rank. */
static inline commtune_status commtune_init_mpi(MPI_Comm mpi, const commtune_options *options, commtune_comm *comm,
                                                commtune_error *error)
{
    struct commtune_mpi_state state = {mpi, 0, 0, NULL, 0, 0, NULL, 0};
    MPI_Errhandler handler;
    int initialized = 0;

    MPI_Initialized(&initialized);
    if (!initialized || mpi == MPI_COMM_NULL)
        return commtune_init_transport(NULL, options, comm, error);
    /* MPI's default is to end the job where a peer is gone. */
    MPI_Comm_get_errhandler(mpi, &handler);
    MPI_Comm_set_errhandler(mpi, MPI_ERRORS_RETURN);
    MPI_Comm_rank(mpi, &state.rank);
    MPI_Comm_size(mpi, &state.size);

    const commtune_bootstrap_transport transport = {state.rank,         state.size,        &state,
                                                    commtune_mpi_start, commtune_mpi_poll, commtune_mpi_job_rank};
    const commtune_status status = commtune_init_transport(&transport, options, comm, error);
    state.bytes = NULL; /* the library's buffer is gone */
    commtune_mpi_finish(&state);
    MPI_Comm_set_errhandler(mpi, handler);
    MPI_Errhandler_free(&handler);
    return status;
}

#endif
