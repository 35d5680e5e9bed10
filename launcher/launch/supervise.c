/* With `watch`, the launcher stays as the starter's parent: the report must come last, and `kill=` sets the status. */
#include "launcher/starter/starter.h"

#include "core/util/clock.h"
#include "launcher/commands.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

static bool is_cancelled;

/* The terminal sends its signals to the starter too. */
static void forward_signal(int signals, pid_t starter)
{
    struct signalfd_siginfo info;

    if (read(signals, &info, sizeof info) <= 0 || info.ssi_signo == SIGCHLD)
        return;
    is_cancelled |= info.ssi_signo != SIGUSR1 && info.ssi_signo != SIGUSR2;
    if (info.ssi_code <= 0)
        kill(starter, (int)info.ssi_signo);
}

/* True where the coordinator had the step ended. */
static bool wait_for_starter(pid_t starter, int signals, int link, int *status)
{
    struct pollfd events[] = {{signals, POLLIN}, {link, POLLIN}};
    int64_t deadline = INT64_MAX;
    bool ended = false;
    char order = 0;

    while (waitpid(starter, status, WNOHANG) == 0) {
        if (poll(events, COUNT_OF(events), ms_until(deadline)) == 0 && now_ms() >= deadline) {
            kill(starter, SIGKILL);
            deadline = INT64_MAX;
        }
        if (events[0].revents)
            forward_signal(signals, starter);
        if (events[1].revents && read(link, &order, 1) == 1 && order == LINK_END_STEP) {
            ended = kill(starter, SIGTERM) == 0;
            deadline = now_ms() + END_STEP_MS;
        }
        events[1].fd = events[1].revents ? -1 : events[1].fd;
    }
    return ended;
}

int supervise_starter(const struct launch *launch, int link)
{
    enum { FINAL_REPORT_MS = 3000 };
    static const int forwarded[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU, SIGCHLD};
    sigset_t blocked, before;
    int status = 0;

    sigemptyset(&blocked);
    for (size_t i = 0; i < COUNT_OF(forwarded); i++)
        sigaddset(&blocked, forwarded[i]);
    sigprocmask(SIG_BLOCK, &blocked, &before);
    signal(SIGCHLD, SIG_DFL);

    const int signals = signalfd(-1, &blocked, SFD_CLOEXEC);
    const pid_t starter = signals < 0 ? -1 : fork();
    if (starter == 0) {
        close(link);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    }
    if (starter <= 0) {
        sigprocmask(SIG_SETMASK, &before, NULL);
        return exec_starter(launch, true);
    }

    const bool ended = wait_for_starter(starter, signals, link, &status);
    if (status != 0 && !ended && !is_cancelled)
        send(link, &(const char){LINK_STEP_FAILED}, 1, MSG_NOSIGNAL);
    shutdown(link, SHUT_WR);
    wait_for_fd(link, POLLRDHUP, now_ms() + FINAL_REPORT_MS);
    return ended ? EXIT_ENDED_BY_WATCH : WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}
