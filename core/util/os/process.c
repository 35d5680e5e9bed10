#include "core/util/os/process.h"

#include "core/util/clock.h"
#include "core/util/os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { EXIT_CANNOT_EXECUTE = 127, KILL_WAIT_MS = 1000 };

/* Everything from here to exec runs after fork in a threaded process, and so is async-signal-safe. */
static bool drop_other_ids(void)
{
    const uid_t uid = geteuid();
    const gid_t gid = getegid();

    return setresgid(gid, gid, gid) == 0 && setresuid(uid, uid, uid) == 0 && (uid == 0 || setuid(0) != 0);
}

static bool arrange_descriptors(const struct process *process)
{
    const int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    int copies[CHILD_FDS];

    /* Copied first, since a source may have the number of another one's target. */
    for (size_t i = 0; i < process->fd_count; i++)
        copies[i] = fcntl(process->fds[i] == FD_NULL ? null : process->fds[i], F_DUPFD_CLOEXEC, CHILD_FDS);
    for (size_t i = 0; i < process->fd_count; i++)
        if (process->fds[i] != FD_INHERIT && dup2(copies[i], (int)i) < 0)
            return false;
    return true;
}

static bool isolate(long open_max)
{
    bool closed = false;

#ifdef SYS_close_range
    closed = syscall(SYS_close_range, CHILD_FDS, ~0U, 0) == 0;
#endif
    for (int fd = CHILD_FDS; !closed && fd < open_max; fd++)
        close(fd);
    /* The terminal sends these three to the whole process group, and it is for the parent to act on them. */
    for (int number = 1; number < NSIG; number++)
        signal(number, number == SIGINT || number == SIGQUIT || number == SIGTSTP ? SIG_IGN : SIG_DFL);
    return drop_other_ids();
}

static void exec_child(const struct process *process, const char *path, long open_max)
{
    sigset_t none;

    if (!arrange_descriptors(process) || (process->isolated && !isolate(open_max)))
        return;
    if (process->own_group) {
        setpgid(0, 0);
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        signal(SIGTTOU, SIG_IGN);
    }
    signal(SIGPIPE, SIG_DFL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    /* execvpe also runs a script that has no "#!" line, as a site's wrapper of srun may be. */
    (process->isolated ? execve : execvpe)(path, process->arguments,
                                           process->environment ? process->environment : environ);
}

pid_t process_start(const struct process *process, struct error *error)
{
    const char *program = process->arguments[0], *folders = getenv("PATH");
    const long open_max = sysconf(_SC_OPEN_MAX);
    char found[PATH_MAX];

    if (strchr(program, '/') && access(program, X_OK) != 0)
        return FAIL(error, "access(%s) failed: %s", program, strerror(errno));
    if (!strchr(program, '/') && !find_in_path(folders ? folders : "/bin:/usr/bin", program, X_OK, found, sizeof found))
        return FAIL(error, "cannot find %s in PATH", program);

    const pid_t pid = fork();
    if (pid == 0) {
        exec_child(process, strchr(program, '/') ? program : found, open_max);
        _exit(EXIT_CANNOT_EXECUTE);
    }
    return pid > 0 ? pid : FAIL(error, "fork failed: %s", strerror(errno));
}

bool child_start(struct child *child, const char *program, const char *subcommand, int request, int answer,
                 struct error *error)
{
    /* With a real uid of root, standard error may be a daemon's log, which the user must not write to. */
    const int errors = getuid() == geteuid() ? FD_INHERIT : FD_NULL;
    int ends[2];

    *child = (struct child){.link = -1};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return FAIL(error, "cannot be started (socketpair failed: %s)", strerror(errno));

    const struct process process = {.arguments = (char *[]){(char *)program, (char *)subcommand, NULL},
                                    .fds = {request, FD_NULL, errors, ends[1], answer < 0 ? FD_NULL : answer},
                                    .fd_count = CHILD_FDS,
                                    .isolated = true};
    *child = (struct child){.pid = process_start(&process, error), .link = ends[0]};
    close(ends[1]);
    if (!child->pid)
        close_fd(&child->link);
    return child->pid || FAIL(error, "cannot be started (%s)", error->text);
}

/* Polls, because a process that is stuck in a driver would hold a blocking wait for ever. */
bool process_wait(pid_t pid, int64_t deadline)
{
    siginfo_t info = {0};

    for (long pause_ns = 20000; waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0 && !info.si_pid;
         pause_ns = SMALLER(pause_ns * 3 / 2, 10000000)) {
        if (now_ms() >= deadline)
            return false;
        nanosleep(&(const struct timespec){.tv_nsec = pause_ns}, NULL);
    }
    return true;
}

bool process_reap(pid_t pid, int64_t deadline, int *status)
{
    const bool ended = process_wait(pid, deadline);

    if (!ended && kill(pid, SIGKILL) == 0)
        process_wait(pid, now_ms() + KILL_WAIT_MS);
    waitpid(pid, status, WNOHANG);
    return ended;
}

bool child_finish(struct child *child, int64_t deadline, struct error *error)
{
    const pid_t pid = child->pid;
    int status = 0;

    if (pid == 0)
        return true;
    child->pid = 0;
    close_fd(&child->link);
    if (!process_reap(pid, deadline, &status))
        return FAIL(error, "did not answer in time");
    if (WIFSIGNALED(status))
        return FAIL(error, "was killed by signal %d", WTERMSIG(status));
    return WEXITSTATUS(status) == 0 || FAIL(error, "exited with status %d", WEXITSTATUS(status));
}
