/*
 * libcommtune: one call from a started job to a working NCCL communicator. See libcommtune(3).
 *
 * This header needs neither CUDA's nor NCCL's. MPI programs include <commtune_mpi.h>.
 */
#ifndef COMMTUNE_H
#define COMMTUNE_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

struct ncclComm;    /* ncclComm_t points to one */
struct CUstream_st; /* cudaStream_t points to one */

typedef enum commtune_status {
    COMMTUNE_OK = 0,
    COMMTUNE_BAD_ARGUMENT = 1,
    COMMTUNE_UNAVAILABLE = 2,   /* no CUDA driver, GPU, NCCL or PMIx */
    COMMTUNE_RANK_MISSING = 3,  /* a rank died or never connected */
    COMMTUNE_DUPLICATE_GPU = 4, /* two ranks are on one GPU */
    COMMTUNE_TIMEOUT = 5,       /* every rank is there, but CUDA or NCCL did not finish */
    COMMTUNE_FAILED = 6,        /* a call to CUDA, NCCL, MPI or the system failed */
    COMMTUNE_WRONG_RESULT = 7   /* the test all-reduce gave wrong values */
} commtune_status;

/* Every rank that is still alive gets the same error. */
typedef struct commtune_error {
    commtune_status status;
    int rank;      /* the rank that failed, or -1 */
    char node[64]; /* its node, or "" */
    char message[512];
} commtune_error;

typedef struct commtune_options {
    size_t size;             /* sizeof(commtune_options), so that later releases can add members */
    double timeout_seconds;  /* for each of the two phases; 0 for COMM_TUNE_BOOT_TIMEOUT, or else 120 */
    int device;              /* a CUDA device index; -1 for the planned GPU, or else by local rank */
    const void *nccl_config; /* an ncclConfig_t, passed to NCCL unchanged; or NULL */
} commtune_options;

#define COMMTUNE_OPTIONS_INIT                   \
    {                                           \
        sizeof(commtune_options), 0.0, -1, NULL \
    }

typedef struct commtune_comm {
    struct ncclComm *nccl;
    struct CUstream_st *stream;
    int rank, size;
    int device; /* it is the calling thread's current device on return */
} commtune_comm;

/* In all of these, `options` and `error` may be NULL. None prints, and none ends the process. */

/* For a program without MPI, started by srun --mpi=pmix or mpirun. Every rank calls it. */
commtune_status commtune_init_pmix(const commtune_options *options, commtune_comm *comm, commtune_error *error);

/* One rank for each visible GPU of this process. `comms` has room for `capacity`; `count` receives their number. */
commtune_status commtune_init_all(const commtune_options *options, commtune_comm *comms, int capacity, int *count,
                                  commtune_error *error);

/* Destroys the communicator and the stream. It does nothing for a zeroed commtune_comm. */
void commtune_destroy(commtune_comm *comm);

/* A bootstrap transport sends some bytes from rank 0 to the other ranks. Its functions run on the calling thread. */
typedef struct commtune_courier {
    int rank, size;
    void *context;
    /* Starts to send `bytes` from rank 0, or to receive them on another rank. Returns 0 on success. */
    int (*start)(void *context, void *bytes, size_t size);
    /* Must not block. Returns 1 once this rank's part is done, 0 before, and -1 on failure. */
    int (*poll)(void *context);
    /* Optional: a rank's number in the whole job, used to look up its node's name. */
    int (*job_rank)(void *context, int rank);
} commtune_bootstrap_transport;

/* Release 0.2.0 called the transport a courier. Those names remain valid, and the exported symbol keeps its name. */
typedef commtune_bootstrap_transport commtune_courier;
#define commtune_init_transport commtune_init_courier

commtune_status commtune_init_transport(const commtune_bootstrap_transport *transport, const commtune_options *options,
                                        commtune_comm *comm, commtune_error *error);

#ifdef __cplusplus
}
#endif

#endif
