#include "core/util/os/process.h"

#include "core/util/clock.h"
#include "core/util/os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { EXIT_CANNOT_EXECUTE = 127, FIRST_FOREIGN_FD = CHILD_ANSWER_FD + 1, KILL_WAIT_MS = 1000 };

/* Everything from here to execv runs after fork in a threaded process, and so is async-signal-safe. */
static bool drop_other_ids(void)
{
    const uid_t uid = geteuid();
    const gid_t gid = getegid();

    return setresgid(gid, gid, gid) == 0 && setresuid(uid, uid, uid) == 0 && (uid == 0 || setuid(0) != 0);
}

static bool arrange_descriptors(int request, int link, int answer, long open_max)
{
    const int targets[] = {CHILD_REQUEST_FD, STDOUT_FILENO, CHILD_PARENT_FD, CHILD_ANSWER_FD};
    const int null = open("/dev/null", O_RDWR);
    int sources[] = {request, null, link, answer < 0 ? null : answer};

    for (size_t i = 0; i < COUNT_OF(sources); i++)
        sources[i] = fcntl(sources[i], F_DUPFD, FIRST_FOREIGN_FD);
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        if (sources[i] < 0 || dup2(sources[i], targets[i]) < 0)
            return false;
    /* With a real uid of root, standard error may be a daemon's log, which is not the user's to write. */
    if (getuid() != geteuid() && dup2(STDOUT_FILENO, STDERR_FILENO) < 0)
        return false;
#ifdef SYS_close_range
    if (syscall(SYS_close_range, FIRST_FOREIGN_FD, ~0U, 0) == 0)
        return true;
#endif
    for (int fd = FIRST_FOREIGN_FD; fd < open_max; fd++)
        close(fd);
    return true;
}

static void reset_signals(void)
{
    sigset_t none;

    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    /* The terminal sends these to the whole process group. What they mean is for the parent to say. */
    signal(SIGINT, SIG_IGN);
    signal(SIGQUIT, SIG_IGN);
    signal(SIGTSTP, SIG_IGN);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

bool child_start(struct child *child, const char *program, const char *subcommand, int request, int answer,
                 struct error *error)
{
    char *const arguments[] = {(char *)program, (char *)subcommand, NULL};
    const long open_max = sysconf(_SC_OPEN_MAX);
    int ends[2];

    *child = (struct child){.link = -1};
    if (access(program, X_OK) != 0)
        return FAIL(error, "cannot be run (%s: %s)", program, strerror(errno));
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return FAIL(error, "cannot be started (%s)", strerror(errno));

    const pid_t pid = fork();
    if (pid == 0) {
        if (arrange_descriptors(request, ends[1], answer, open_max) && drop_other_ids()) {
            reset_signals();
            execv(program, arguments);
        }
        _exit(EXIT_CANNOT_EXECUTE);
    }
    if (pid < 0) {
        error_set(error, "cannot be started (%s)", strerror(errno));
        close_fd(&ends[0]);
    }
    close(ends[1]);
    *child = (struct child){.pid = LARGER(pid, 0), .link = ends[0]};
    return pid > 0;
}

/* Polls, because a process that is stuck in a driver would hold a blocking wait for ever. */
static bool reap(pid_t pid, int64_t deadline, int *status)
{
    for (long pause_ns = 20000; waitpid(pid, status, WNOHANG) == 0; pause_ns = SMALLER(pause_ns * 3 / 2, 10000000)) {
        if (now_ms() >= deadline)
            return false;
        nanosleep(&(const struct timespec){.tv_nsec = pause_ns}, NULL);
    }
    return true;
}

bool reap_or_kill(pid_t pid, int64_t deadline, int *status)
{
    if (reap(pid, deadline, status))
        return true;
    kill(pid, SIGKILL);
    reap(pid, now_ms() + KILL_WAIT_MS, status);
    return false;
}

bool child_finish(struct child *child, int64_t deadline, struct error *error)
{
    const pid_t pid = child->pid;
    int status = 0;

    if (pid == 0)
        return true;
    child->pid = 0;
    close_fd(&child->link);
    if (!reap_or_kill(pid, deadline, &status))
        return FAIL(error, "did not answer in time");
    if (WIFSIGNALED(status))
        return FAIL(error, "was killed by signal %d", WTERMSIG(status));
    return WEXITSTATUS(status) == 0 || FAIL(error, "exited with status %d", WEXITSTATUS(status));
}
