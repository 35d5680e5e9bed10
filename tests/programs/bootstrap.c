/*
 * bootstrap mpi|pmix|all|twice|halves SECONDS [ABSENT-RANK]: calls libcommtune, and prints what it returns.
 * With CONFIG set, its text follows the size of a mock ncclConfig_t.
 */
#include "commtune_mpi.h"

#include <stdio.h>
#include <unistd.h>

static int report(commtune_status status, commtune_comm *comms, int count, const commtune_error *error)
{
    if (status != COMMTUNE_OK)
        printf("boot-failed %d rank %d node %s: %s\n", error->status, error->rank, error->node, error->message);
    for (int i = 0; status == COMMTUNE_OK && i < count; i++) {
        printf("boot-ok rank %d of %d device %d\n", comms[i].rank, comms[i].size, comms[i].device);
        commtune_destroy(&comms[i]);
    }
    fflush(stdout);
    return status != COMMTUNE_OK;
}

static int stays_away(int argc, char **argv, const char *rank, double seconds)
{
    return argc > 3 && rank && strcmp(argv[3], rank) == 0 && usleep((useconds_t)(seconds * 1.5e6)) == 0;
}

int main(int argc, char **argv)
{
    struct {
        size_t size;
        char text[64];
    } config = {sizeof config, ""};
    commtune_options options = COMMTUNE_OPTIONS_INIT;
    commtune_comm comms[8];
    commtune_error error;
    MPI_Comm mpi = MPI_COMM_WORLD;
    int count = 1, rank = 0;

    options.timeout_seconds = strtod(argv[2], NULL);
    if (getenv("CONFIG") && snprintf(config.text, sizeof config.text, "%s", getenv("CONFIG")) > 0)
        options.nccl_config = &config;
    if (strcmp(argv[1], "all") == 0) {
        const commtune_status status = commtune_init_all(&options, comms, 8, &count, &error);
        return report(status, comms, count, &error);
    }
    if (strcmp(argv[1], "twice") == 0 && report(commtune_init_pmix(&options, comms, &error), comms, 1, &error))
        return 1;
    if (strcmp(argv[1], "pmix") == 0 || strcmp(argv[1], "twice") == 0) {
        if (stays_away(argc, argv, getenv("PMIX_RANK"), options.timeout_seconds))
            return 0;
        return report(commtune_init_pmix(&options, comms, &error), comms, 1, &error);
    }

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(mpi, &rank);
    if (strcmp(argv[1], "halves") == 0)
        MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &mpi);
    if (stays_away(argc, argv, getenv("SLURM_PROCID"), options.timeout_seconds))
        return MPI_Finalize();
    /* MPI_Finalize would wait for a rank that is gone. */
    if (report(commtune_init_mpi(mpi, &options, comms, &error), comms, 1, &error) &&
        error.status == COMMTUNE_RANK_MISSING && argc <= 3)
        _exit(0);
    return MPI_Finalize();
}
