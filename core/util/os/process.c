#include "core/util/os/process.h"

#include "core/util/clock.h"
#include "core/util/os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { EXIT_CANNOT_EXECUTE = 127, KILL_WAIT_MS = 1000, EXEC_WAIT_MS = 6000 };

/* Everything from here to exec runs after fork in a threaded process, and so is async-signal-safe. */
/* It keeps the working directory. Outside a container, chroot fails for a user, and is not needed. */
static bool change_root(int root_fd)
{
    const int folder = open(".", O_PATH | O_CLOEXEC);

    const bool changed = folder >= 0 && fchdir(root_fd) == 0 && chroot(".") == 0;

    return fchdir(folder) == 0 && changed;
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

static void isolate(long open_max, int exec_fd)
{
    const int first = CHILD_FDS + 1;
    bool closed = false;

    dup3(exec_fd, CHILD_FDS, O_CLOEXEC);
#ifdef SYS_close_range
    closed = syscall(SYS_close_range, first, ~0U, 0) == 0;
#endif
    for (int fd = first; !closed && fd < open_max; fd++)
        close(fd);
    /* The terminal sends these three to the whole process group, and it is for the parent to act on them. */
    for (int number = 1; number < NSIG; number++)
        signal(number, number == SIGINT || number == SIGQUIT || number == SIGTSTP ? SIG_IGN : SIG_DFL);
}

struct start {
    const struct process *process;
    const char *path;
    long open_max;
    pid_t parent;
    int exec_fd; /* of an isolated process, which closes it by exec */
};

static int exec_child(void *context)
{
    const struct start *start = context;
    const struct process *process = start->process;
    const int exec_fd = process->isolated ? fcntl(start->exec_fd, F_DUPFD_CLOEXEC, CHILD_FDS + 1) : -1;
    sigset_t none;

    if (process->ends_with_parent && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != start->parent))
        _exit(EXIT_CANNOT_EXECUTE);

    if (process->root_fd > 0)
        change_root(process->root_fd);
    if ((process->isolated && exec_fd < 0) || !arrange_descriptors(process))
        _exit(EXIT_CANNOT_EXECUTE);
    if (process->isolated)
        isolate(start->open_max, exec_fd);
    if (process->own_group) {
        setpgid(0, 0);
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        signal(SIGTTOU, SIG_IGN);
    }
    signal(SIGPIPE, SIG_DFL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    /* execvpe also runs a script that has no "#!" line, as a site's wrapper of srun may be. */
    (process->isolated ? execve : execvpe)(start->path, process->arguments,
                                           process->environment ? process->environment : environ);
    /* The caller could not look for the program under that root, and has no threads. */
    if (process->root_fd > 0)
        dprintf(STDERR_FILENO, "execve(%s) failed: %s\n", start->path, strerror(errno));
    _exit(EXIT_CANNOT_EXECUTE);
}

/* Until exec, the child must run none of the caller's signal handlers. */
static pid_t clone_child(struct start *start, int flags)
{
    static _Alignas(16) char stack[64 * 1024];
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t pid = clone(exec_child, stack + sizeof stack, flags | (IS_SANITIZED ? 0 : CLONE_VM), start);
    if (pid < 0 && errno == EINVAL) /* an emulator */
        pid = clone(exec_child, stack + sizeof stack, flags, start);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return pid;
}

/*
 * Copying srun or slurmstepd takes about as long as exec, so the child borrows the caller's memory until then. vfork
 * and posix_spawn do that too, but wait without a deadline where the program's file system stalls.
 */
static pid_t start_isolated(struct start *start, struct error *error)
{
    const bool is_sibling = start->process->is_sibling;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) != 0)
        return FAIL_CALL(error, "pipe2");
    start->exec_fd = ends[1];
    start->parent = is_sibling ? getppid() : getpid();
    pid_t pid = clone_child(start, SIGCHLD | (is_sibling ? CLONE_PARENT : 0));

    close_fd(&ends[1]);
    if (pid < 0) {
        pid = FAIL_CALL(error, "clone");
    } else if (!wait_for_fd(ends[0], POLLIN, now_ms() + EXEC_WAIT_MS)) {
        kill(pid, SIGKILL);
        process_reap(pid, now_ms() + KILL_WAIT_MS, NULL);
        pid = FAIL(error, "execve(%s) did not return in %d s", start->path, EXEC_WAIT_MS / 1000);
    }
    close_fd(&ends[0]);
    return pid;
}

pid_t process_start(const struct process *process, struct error *error)
{
    const char *program = process->arguments[0], *folders = getenv("PATH");
    char found[PATH_MAX];
    struct start start = {process, strchr(program, '/') ? program : found, sysconf(_SC_OPEN_MAX), getpid()};

    if (strchr(program, '/') && process->root_fd <= 0 && access(program, X_OK) != 0)
        return FAIL(error, "access(%s) failed: %s", program, strerror(errno));
    if (!strchr(program, '/') && !find_in_path(folders ? folders : "/bin:/usr/bin", program, X_OK, found, sizeof found))
        return FAIL(error, "cannot find %s in PATH", program);

    if (process->isolated)
        return start_isolated(&start, error);

    const pid_t pid = fork();
    if (pid == 0)
        exec_child(&start);
    return pid > 0 ? pid : FAIL_CALL(error, "fork");
}

/* Only the parent's end is non-blocking. */
static bool open_pair(int *own, int *theirs, struct error *error)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return FAIL_CALL(error, "socketpair");
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    *own = ends[0];
    *theirs = ends[1];
    return true;
}

bool child_start(struct child *child, struct process process, struct error *error)
{
    int request = -1, link = -1;

    *child = (struct child){.link = -1, .request = -1};
    if (open_pair(&child->request, &request, error) && open_pair(&child->link, &link, error)) {
        process.fds[CHILD_REQUEST_FD] = request;
        process.fds[STDOUT_FILENO] = FD_NULL;
        if (process.fds[STDERR_FILENO] == FD_REQUEST_SOCKET)
            process.fds[STDERR_FILENO] = request;
        process.fds[CHILD_PARENT_FD] = link;
        process.fd_count = CHILD_FDS;
        process.isolated = true;
        child->pid = process_start(&process, error);
    }
    close_fd(&request);
    close_fd(&link);
    if (child->pid)
        return true;
    close_fd(&child->request);
    close_fd(&child->link);
    return FAIL(error, "cannot be started (%s)", error->text);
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
    close_fd(&child->request);
    close_fd(&child->link);
    if (!process_reap(pid, deadline, &status))
        return FAIL(error, "did not answer in time");
    if (WIFSIGNALED(status))
        return FAIL(error, "was killed by signal %d", WTERMSIG(status));
    return WEXITSTATUS(status) == 0 || FAIL(error, "exited with status %d", WEXITSTATUS(status));
}
