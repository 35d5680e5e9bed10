/* Rank 0's invitation goes out in notes, and comes back to every task on its standard input. */
#include "launcher/bench/rank/meeting.h"

#include "core/util/clock.h"
#include "launcher/bench/rank/rank.h"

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

enum { LONGEST_INVITATION = 16 * 1024 };

/* Shared by a task's ranks. The first of them reads the line. */
struct mailbox {
    char line[LONGEST_INVITATION];
    size_t length;
    atomic_bool is_whole;
};

static struct {
    struct mailbox *mailbox;
    uint32_t rank, gpus_a_task;
    void *bytes;
    size_t size;
} post;

static int start_delivery(void *context, void *bytes, size_t size)
{
    char text[LONGEST_NOTE_TEXT + 1];

    (void)context;
    post.bytes = bytes;
    post.size = size;
    if (2 * size > LONGEST_INVITATION)
        return -1;
    for (size_t at = 0, piece = LONGEST_NOTE_TEXT / 2; post.rank == 0 && at < size; at += piece)
        tell_bench("relay", sodium_bin2hex(text, sizeof text, (unsigned char *)bytes + at, SMALLER(piece, size - at)),
                   NULL);
    return 0;
}

static int poll_delivery(void *context)
{
    struct mailbox *mailbox = post.mailbox;

    (void)context;
    if (post.rank % post.gpus_a_task == 0 && !mailbox->is_whole && wait_for_fd(STDIN_FILENO, POLLIN, 0)) {
        const ssize_t got = read(STDIN_FILENO, mailbox->line + mailbox->length, 2 * post.size - mailbox->length);

        if (got <= 0)
            return -1;
        mailbox->length += (size_t)got;
        mailbox->is_whole = mailbox->length == 2 * post.size;
    }
    if (!mailbox->is_whole)
        return 0;
    return post.rank == 0 ||
                   sodium_hex2bin(post.bytes, post.size, mailbox->line, mailbox->length, NULL, NULL, NULL) == 0
               ? 1
               : -1;
}

static int task_of_rank(void *context, int rank)
{
    (void)context;
    return rank / (int)post.gpus_a_task;
}

/* Returns this process's place among its task's ranks. */
static uint32_t fork_ranks(uint32_t count)
{
    for (uint32_t place = 1; place < count; place++) {
        const pid_t pid = fork();

        if (pid < 0)
            give_up("cannot start a process for each GPU");
        if (pid == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            return place;
        }
    }
    return 0;
}

struct meeting join_meeting(uint32_t gpus_a_task)
{
    /* Where a task sees only its own GPUs, comm-tune has listed them for JAX. */
    const uint32_t first_device = getenv("JAX_LOCAL_DEVICE_IDS") ? 0 : env_number("SLURM_LOCALID", 0) * gpus_a_task;

    post.mailbox = mmap(NULL, sizeof *post.mailbox, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (post.mailbox == MAP_FAILED)
        give_up("there is no free memory");

    const uint32_t place = fork_ranks(gpus_a_task);
    post.gpus_a_task = gpus_a_task;
    post.rank = env_number("SLURM_PROCID", 0) * gpus_a_task + place;
    return (struct meeting){{(int)post.rank, (int)(env_number("SLURM_STEP_NUM_TASKS", 1) * gpus_a_task), NULL,
                             start_delivery, poll_delivery, task_of_rank},
                            gpus_a_task == 1 ? -1 : (int)(first_device + place)};
}

void leave_meeting(void)
{
    for (int status = 0; wait(&status) > 0;)
        if (status != 0)
            give_up("the rank of one of its GPUs has failed");
}
