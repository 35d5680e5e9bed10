#include "launcher/srun_child.h"

#include "core/slurm/srun_options.h"
#include "core/util/os/file.h"
#include "core/util/os/process.h"
#include "core/util/string.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <unistd.h>

bool take_srun_options(struct step_options *step, char **operands, struct error *error)
{
    static const char *const unusable[] = {"--output", "--pty", "--multi-prog"};

    if (*operands && !streq(operands[-1], "--"))
        return FAIL(error, "unexpected argument '%.60s'; srun's options go after --", *operands);
    step->options = arguments_of(operands);
    for (; *operands; operands++)
        if (streq(*operands, ":") || streq(*operands, "--"))
            return FAIL(error, "give srun's options for one group of nodes, with no '%s' and no program", *operands);
    for (size_t i = 0; i < COUNT_OF(unusable); i++)
        if (srun_option(step->options.items, step->options.count, unusable[i]))
            return FAIL(error, "comm-tune reads its own tasks' output, and cannot take srun's %s", unusable[i]);
    return step->options.count > 0 || getenv("SLURM_JOB_ID") ||
           FAIL(error, "run this inside an allocation, or add srun's options, such as -- -N4");
}

void add_srun_options(struct arena *arena, struct arguments *command, const struct step_options *step)
{
    const bool in_job = getenv("SLURM_JOB_ID") != NULL;

    ARGUMENTS_ADD(arena, command, "--job-name=comm-tune");
    /* Some releases of srun do not inherit it from sbatch. */
    if (in_job && !is_empty(getenv("SLURM_CPUS_PER_TASK")) && !getenv("SLURM_TRES_PER_TASK") &&
        step->options.count == 0)
        arguments_add(arena, command, arena_format(arena, "--cpus-per-task=%s", getenv("SLURM_CPUS_PER_TASK")));
    for (size_t i = 0; i < step->options.count; i++)
        if (!in_job || !starts_with(step->options.items[i], "--exclusive"))
            arguments_add(arena, command, step->options.items[i]);
    ARGUMENTS_ADD(arena, command, "--input=all");
    if (in_job)
        arguments_add(arena, command, "--overlap");
}

/* This process's variables, with `added` in place of any of the same name. */
static char *const *environment_with(struct arena *arena, const struct arguments *added)
{
    struct arguments all = {0};

    arguments_add_all(arena, &all, added->items, added->count);
    for (char **entry = environ; *entry; entry++) {
        bool replaced = false;

        for (size_t i = 0; i < added->count; i++)
            replaced |= strncmp(*entry, added->items[i], strcspn(*entry, "=") + 1) == 0;
        if (!replaced)
            arguments_add(arena, &all, *entry);
    }
    return all.items;
}

bool srun_start(struct srun_child *child, const struct arguments *command, const struct arguments *variables,
                bool keeps_errors, struct error *error)
{
    const int errors = keeps_errors ? memfd_create("comm-tune-errors", MFD_CLOEXEC) : FD_INHERIT;
    int input[2] = {-1, -1}, output[2] = {-1, -1};
    struct arena arena = {0};

    signal(SIGPIPE, SIG_IGN);
    const bool piped = (pipe2(input, O_CLOEXEC) == 0 && pipe2(output, O_CLOEXEC) == 0) || FAIL_CALL(error, "pipe2");
    const struct process process = {.arguments = command->items,
                                    .environment = variables ? environment_with(&arena, variables) : NULL,
                                    .fds = {input[0], output[1], errors},
                                    .fd_count = 3,
                                    .own_group = true};
    *child = (struct srun_child){{piped ? process_start(&process, error) : 0, errors}, input[1], output[0]};
    close_fd(&input[0]);
    close_fd(&output[1]);
    arena_free(&arena);
    return child->command.pid || FAIL(error, "cannot start srun: %s", error->text);
}

const char *srun_read_line(struct arena *arena, struct srun_child *child, int64_t deadline)
{
    struct pollfd events[] = {{child->output, POLLIN}, {interruption_fd(), POLLIN}};
    const char *end = NULL;

    while (!(end = memchr(child->unread, '\n', child->unread_size)) && child->unread_size < sizeof child->unread) {
        if (now_ms() >= deadline || poll(events, COUNT_OF(events), ms_until(deadline)) < 0 || events[1].revents)
            return NULL;
        const ssize_t got = events[0].revents ? read(child->output, child->unread + child->unread_size,
                                                     sizeof child->unread - child->unread_size)
                                              : 0;
        if (events[0].revents && got <= 0)
            return NULL;
        child->unread_size += (size_t)got;
    }

    const size_t length = end ? (size_t)(end - child->unread) : child->unread_size, used = length + (end != NULL);
    const char *line = arena_format(arena, "%.*s", (int)length, child->unread);
    memmove(child->unread, child->unread + used, child->unread_size -= used);
    return line;
}

int srun_finish(struct arena *arena, struct srun_child *child, uint32_t grace_ms)
{
    enum { CANCEL_MS = 5000 };

    close_fd(&child->input);
    if (child->command.pid > 0 && !process_wait(child->command.pid, now_ms() + grace_ms))
        kill(child->command.pid, SIGTERM);
    command_finish(arena, &child->command, now_ms() + CANCEL_MS);
    close_fd(&child->output);
    return child->command.status;
}

int interruption_fd(void)
{
    static int fd = -1;
    sigset_t signals;

    if (fd >= 0)
        return fd;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    /* Under nohup, SIGHUP must not stop it. */
    if (signal(SIGHUP, SIG_IGN) != SIG_IGN)
        sigaddset(&signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    return fd = signalfd(-1, &signals, SFD_CLOEXEC);
}

bool is_interrupted(void)
{
    return wait_for_fd(interruption_fd(), POLLIN, 0);
}
