/* libcommtune's bootstrap transport: rank 0 sends its data to `bench`, which writes it to every task's input. */
#include "launcher/bench/rank/rank.h"

#include "core/util/clock.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sodium.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_BOOTSTRAP_TEXT = 16 * 1024 };

/* Shared by a task's ranks. The first of them reads the line. */
struct shared {
    char line[MAX_BOOTSTRAP_TEXT];
    size_t length;
    atomic_bool is_complete;
};

static struct {
    struct shared *shared;
    uint32_t rank, gpus_per_task;
    void *bytes;
    size_t size;
} state;

static int start_broadcast(void *context, void *bytes, size_t size)
{
    char text[MAX_MESSAGE_TEXT + 1];

    (void)context;
    state.bytes = bytes;
    state.size = size;
    if (2 * size > MAX_BOOTSTRAP_TEXT)
        return -1;
    for (size_t at = 0, piece = MAX_MESSAGE_TEXT / 2; state.rank == 0 && at < size; at += piece)
        send_to_bench("relay",
                      sodium_bin2hex(text, sizeof text, (unsigned char *)bytes + at, SMALLER(piece, size - at)), NULL);
    return 0;
}

static int poll_broadcast(void *context)
{
    struct shared *shared = state.shared;

    (void)context;
    if (state.rank % state.gpus_per_task == 0 && !shared->is_complete && wait_for_fd(STDIN_FILENO, POLLIN, 0)) {
        const ssize_t got = read(STDIN_FILENO, shared->line + shared->length, 2 * state.size - shared->length);

        if (got <= 0)
            return -1;
        shared->length += (size_t)got;
        shared->is_complete = shared->length == 2 * state.size;
    }
    if (!shared->is_complete)
        return 0;
    return state.rank == 0 ||
                   sodium_hex2bin(state.bytes, state.size, shared->line, shared->length, NULL, NULL, NULL) == 0
               ? 1
               : -1;
}

static int task_of_rank(void *context, int rank)
{
    (void)context;
    return rank / (int)state.gpus_per_task;
}

/* Returns this process's index among its task's ranks. */
static uint32_t fork_ranks(uint32_t count)
{
    for (uint32_t index = 1; index < count; index++) {
        const pid_t pid = fork();

        if (pid < 0)
            rank_fail("fork for another GPU failed: %s", strerror(errno));
        if (pid == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            return index;
        }
    }
    return 0;
}

commtune_bootstrap_transport start_ranks(uint32_t gpus_per_task, int *device)
{
    /* Where a task sees only its own GPUs, comm-tune has listed them for JAX. */
    const uint32_t first_device = getenv("JAX_LOCAL_DEVICE_IDS") ? 0 : env_number("SLURM_LOCALID", 0) * gpus_per_task;

    state.shared = mmap(NULL, sizeof *state.shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (state.shared == MAP_FAILED)
        rank_fail("mmap failed: %s", strerror(errno));

    const uint32_t index = fork_ranks(gpus_per_task);
    state.gpus_per_task = gpus_per_task;
    state.rank = env_number("SLURM_PROCID", 0) * gpus_per_task + index;
    *device = gpus_per_task == 1 ? -1 : (int)(first_device + index);
    return (commtune_bootstrap_transport){(int)state.rank,
                                          (int)(env_number("SLURM_STEP_NUM_TASKS", 1) * gpus_per_task),
                                          NULL,
                                          start_broadcast,
                                          poll_broadcast,
                                          task_of_rank};
}

void wait_for_ranks(void)
{
    for (int status = 0; wait(&status) > 0;)
        if (status != 0)
            rank_fail("the rank of one of its GPUs has failed");
}
