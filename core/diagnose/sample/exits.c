/* Notices the end of a rank at once, and finds out why it ended. */
#include "core/diagnose/sample/sampler.h"

#include "core/util/clock.h"
#include "core/util/os/file.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif

/* It counts the kills in every cgroup too. */
uint64_t read_oom_kills(void)
{
    enum { MAX_VMSTAT = 64 * 1024 };
    struct error ignored;
    char *vmstat = read_file("/proc/vmstat", MAX_VMSTAT, NULL, &ignored);
    const uint64_t kills = keyed_number(vmstat, "oom_kill ");

    free(vmstat);
    return kills;
}

/* From Linux 6.15 on, a pidfd keeps the status of a process that its parent has reaped. */
static bool status_from_pidfd(int fd, uint32_t *status)
{
    enum { PIDFD_INFO_EXIT = 1 << 3, PIDFS_MAGIC = 0xff, PIDFD_GET_INFO = 11 };
    struct {
        uint64_t mask, cgroup;
        uint32_t ids[11], status;
    } info = {PIDFD_INFO_EXIT};
    const bool known = ioctl(fd, _IOWR(PIDFS_MAGIC, PIDFD_GET_INFO, info), &info) == 0 && info.mask & PIDFD_INFO_EXIT;

    *status = known ? info.status : 0;
    return known;
}

static bool read_exit_status(const struct job_process *process, uint32_t *status)
{
    struct process_stat stat;

    if (read_process_stat(process->pid, &stat) && stat.start_time == process->stat.start_time && stat.state == 'Z') {
        *status = stat.exit_status;
        return true;
    }
    return watch_is_active(&process->pidfd) && status_from_pidfd(process->pidfd.fd, status);
}

/* A script's commands come and go, and torchrun only passes on the failure of a worker. */
static bool ends_a_rank(const struct job_process *process)
{
    return process->root == process->pid ? !process->is_launcher : process->root && process->library != COMM_NONE;
}

static void report_exit(struct job_process *process, bool has_status, uint32_t status)
{
    const struct sampler *sampler = process->sampler;
    const bool may_be_killed = !has_status || (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    const struct rank_exit exit = {
        .rank = process->identity.rank,
        .pid = process->pid,
        .has_status = has_status,
        .status = status,
        .out_of_memory = may_be_killed && read_oom_kills() > sampler->oom_kills,
        .quiet_ms = process->traffic_is_exact ? (uint32_t)(sampler->sampled_at - process->traffic_at) : 0,
        .xid = xid_shortly_before(now_ms()),
    };

    if (sampler->ended && ends_a_rank(process)) {
        process->lacks_status = !has_status;
        sampler->ended(sampler->context, &exit);
    }
    watch_stop(&process->pidfd);
    process->has_ended = true;
}

void process_has_ended(struct job_process *process)
{
    uint32_t status = 0;
    const bool has_status = read_exit_status(process, &status);

    report_exit(process, has_status, status);
}

void sampler_task_reaped(struct sampler *sampler, uint32_t pid, uint32_t status)
{
    struct job_process *task = sampler_find(sampler, pid);

    if (task && (!task->has_ended || task->lacks_status))
        report_exit(task, true, status);
}

bool sampler_has_tasks(const struct sampler *sampler)
{
    for (size_t i = 0; i < sampler->process_count && sampler->processes[i]->is_task; i++)
        if (!sampler->processes[i]->has_ended)
            return true;
    return false;
}

bool sampler_lacks_status(const struct sampler *sampler)
{
    for (size_t i = 0; i < sampler->process_count && sampler->processes[i]->is_task; i++)
        if (sampler->processes[i]->lacks_status)
            return true;
    return false;
}

static void pidfd_ready(void *context)
{
    process_has_ended(context);
}

/* Before Linux 5.3 there is no pidfd, and the next scan notices the end. */
void process_watch_exit(struct job_process *process)
{
    if (process->sampler->ended && !watch_is_active(&process->pidfd))
        watch_start(&process->pidfd, process->sampler->loop, (int)syscall(SYS_pidfd_open, process->pid, 0), EPOLLIN,
                    pidfd_ready, process);
}
