/*
 * stall MODE [RANK [SECONDS]]: an all-reduce loop in which one rank prints "struck TIME pid PID" after a second, and
 * then does what MODE says. The loop lasts about SECONDS (default 600), and so does a pause that ends by itself.
 */
#include <mpi.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { COUNT = 1 << 14, STEP_US = 50000, STEPS_PER_SECOND = 20, STRIKE = 20 };

static double data[COUNT];
static int rank, size, seconds;

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_REALTIME, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

__attribute__((noinline)) static void load_batch(void)
{
    sleep((unsigned)seconds);
    puts("loaded");
}

__attribute__((noinline)) static void compute(void)
{
    for (const double end = now() + seconds; now() < end;)
        for (volatile int i = 0; i < 1000000; i++) {
        }
}

static void write_checkpoint(void)
{
    FILE *file = tmpfile();

    for (int i = 0; i < 10 * seconds; i++, usleep(100000))
        fwrite(data, 1, sizeof data, file);
    fclose(file);
}

static void compile(void)
{
    char command[96];

    snprintf(command, sizeof command, "timeout %d sh -c 'while :; do :; done'", seconds);
    printf("compiled %d\n", system(command)); /* NOLINT(cert-env33-c) */
}

static void stop(void)
{
    raise(SIGSTOP);
}

static void die(void)
{
    raise(SIGKILL);
}

static void crash(void)
{
    signal(SIGSEGV, SIG_DFL);
    raise(SIGSEGV);
}

static void fail(void)
{
    _exit(3);
}

static void leave(void)
{
    _exit(0);
}

static void finalize(void)
{
    exit(MPI_Finalize());
}

static void receive(void)
{
    MPI_Recv(data, 1, MPI_DOUBLE, (rank + 1) % size, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* The message is too large to be sent before its receive is posted. */
static void send_first(void)
{
    static double large[1 << 20];

    MPI_Send(large, 1 << 20, MPI_DOUBLE, (rank + 1) % size, 7, MPI_COMM_WORLD);
    MPI_Recv(large, 1 << 20, MPI_DOUBLE, (rank + size - 1) % size, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void barrier(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
}

static void fill_memory(void)
{
    enum { PIECE = 1 << 20 };
    static char *volatile piece;

    while ((piece = malloc(PIECE)))
        memset(piece, 1, PIECE);
}

static const struct mode {
    const char *name;
    void (*strike)(void);
    bool on_all_ranks, ends;
} modes[] = {
    {"sleep", load_batch},
    {"spin", compute},
    {"stop", stop},
    {"kill", die},
    {"segfault", crash},
    {"fail", fail},
    {"leave", leave},
    {"oom", fill_memory},
    {"finalize", finalize},
    {"receive", receive},
    {"barrier", barrier},
    {"send", send_first, true},
    {"checkpoint", write_checkpoint, .ends = true},
    {"compile", compile, .ends = true},
    {"compute", compute, true, true},
    {"idle", load_batch, true, true},
    {"slow"},
    {"healthy"},
};

int main(int argc, char **argv)
{
    const struct mode *mode = modes, *end = modes + sizeof modes / sizeof *modes;

    while (argc > 1 && mode < end && strcmp(mode->name, argv[1]) != 0)
        mode++;
    if (argc < 2 || mode == end)
        return 2;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    setvbuf(stdout, NULL, _IOLBF, 0);
    seconds = argc > 3 ? (int)strtol(argv[3], NULL, 10) : 600;

    const bool is_culprit = rank == (argc > 2 ? strtol(argv[2], NULL, 10) : 1);
    for (int step = 0; step <= STRIKE + (mode->ends ? 2 : STEPS_PER_SECOND * seconds); step++) {
        usleep(is_culprit && step >= STRIKE && strcmp(mode->name, "slow") == 0 ? 10 * STEP_US : STEP_US);
        if (step == STRIKE && is_culprit)
            printf("struck %.3f pid %d\n", now(), (int)getpid());
        if (step == STRIKE && mode->strike && (is_culprit || mode->on_all_ranks))
            mode->strike();
        MPI_Allreduce(MPI_IN_PLACE, data, COUNT, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
    if (rank == 0)
        puts("stall-ok");
    return MPI_Finalize();
}
