#include "launcher/srun_child.h"

#include "core/util/clock.h"
#include "core/util/message.h"
#include "core/util/os/file.h"
#include "core/util/os/process.h"
#include "core/util/string.h"

#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

bool take_srun_options(struct arena *arena, struct step_options *binding_options, int argc, char **argv,
                       struct error *error)
{
    if (optind < argc && !streq(argv[optind - 1], "--"))
        return FAIL(error, "%s: unexpected argument '%.60s'; srun's go behind --", argv[0], argv[optind]);
    for (int i = optind; i < argc; i++) {
        if (streq(argv[i], ":") || streq(argv[i], "--"))
            return FAIL(error, "%s takes srun's options for one group of nodes, with no '%s' and no program", argv[0],
                        argv[i]);
        if (starts_with_any(argv[i], (const char *const[]){"-o", "--output", "--pty", "--multi-prog"}, 4))
            return FAIL(error, "%s reads its own tasks' output, and cannot take srun's '%.60s'", argv[0], argv[i]);
    }
    arguments_add_all(arena, &binding_options->options, argv + optind, (size_t)(argc - optind));
    return binding_options->options.count > 0 || getenv("SLURM_JOB_ID") ||
           FAIL(error, "%s runs inside an allocation, or with srun's arguments: comm-tune %s -- -N4", argv[0], argv[0]);
}

void add_srun_options(struct arena *arena, struct arguments *command, const struct step_options *binding_options)
{
    const bool in_job = getenv("SLURM_JOB_ID") != NULL;

    ARGUMENTS_ADD(arena, command, "--job-name=comm-tune");
    /* Some releases of srun do not take it over from sbatch. */
    if (in_job && !is_empty(getenv("SLURM_CPUS_PER_TASK")) && !getenv("SLURM_TRES_PER_TASK") &&
        binding_options->options.count == 0)
        arguments_add(arena, command, arena_format(arena, "--cpus-per-task=%s", getenv("SLURM_CPUS_PER_TASK")));
    for (size_t i = 0; i < binding_options->options.count; i++)
        if (!in_job || !starts_with(binding_options->options.items[i], "--exclusive"))
            arguments_add(arena, command, binding_options->options.items[i]);
    ARGUMENTS_ADD(arena, command, "--input=all");
    if (in_job)
        arguments_add(arena, command, "--overlap");
}

static void become_srun(const struct arguments *command, const struct arguments *variables, int input, int output,
                        int errors)
{
    sigset_t none;

    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_DFL);
    signal(SIGTTOU, SIG_IGN);
    dup2(input, STDIN_FILENO);
    dup2(output, STDOUT_FILENO);
    if (errors >= 0)
        dup2(errors, STDERR_FILENO);
    for (size_t i = 0; variables && i < variables->count; i++)
        putenv(variables->items[i]);
    execvp(command->items[0], command->items);
    say("error", "cannot run %s: %s", command->items[0], strerror(errno));
    _exit(EXIT_STOPPED);
}

bool srun_start(struct srun_child *child, const struct arguments *command, const struct arguments *variables,
                bool keeps_errors, struct error *error)
{
    int input[2] = {-1, -1}, output[2] = {-1, -1};

    signal(SIGPIPE, SIG_IGN);
    *child =
        (struct srun_child){.pid = -1, .errors = keeps_errors ? memfd_create("comm-tune-errors", MFD_CLOEXEC) : -1};
    if (pipe2(input, O_CLOEXEC) == 0 && pipe2(output, O_CLOEXEC) == 0 && (child->pid = fork()) == 0)
        become_srun(command, variables, input[0], output[1], child->errors);
    error_set(error, "cannot start srun: %s", strerror(errno));
    close_fd(&input[0]);
    close_fd(&output[1]);
    child->input = input[1];
    child->output = output[0];
    return child->pid > 0;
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

static bool ends_by(pid_t pid, int64_t deadline)
{
    siginfo_t info = {0};

    while (waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0 && info.si_pid == 0 && now_ms() < deadline)
        usleep(2000);
    return info.si_pid != 0;
}

int srun_finish(struct arena *arena, struct srun_child *child, uint32_t grace_ms, const char **errors)
{
    enum { CANCEL_MS = 5000, MOST_ERRORS = 16 * 1024 * 1024 };
    struct error ignored;
    int status = -1;

    close_fd(&child->input);
    if (child->pid > 0 && !ends_by(child->pid, now_ms() + grace_ms))
        kill(child->pid, SIGTERM);
    if (child->pid > 0)
        reap_or_kill(child->pid, now_ms() + CANCEL_MS, &status);
    char *text = lseek(child->errors, 0, SEEK_SET) == 0 ? read_fd(child->errors, MOST_ERRORS, NULL, &ignored) : NULL;
    if (errors)
        *errors = arena_copy(arena, text ? text : "");
    free(text);
    close_fd(&child->output);
    close_fd(&child->errors);
    child->pid = -1;
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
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
    /* Under nohup, a hang-up is no reason to stop. */
    if (signal(SIGHUP, SIG_IGN) != SIG_IGN)
        sigaddset(&signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    return fd = signalfd(-1, &signals, SFD_CLOEXEC);
}

bool is_interrupted(void)
{
    return wait_for_fd(interruption_fd(), POLLIN, 0);
}
