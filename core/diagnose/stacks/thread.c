#include "core/diagnose/stacks/thread.h"

#include "core/diagnose/sample/proc.h"
#include "core/util/clock.h"
#include "core/util/os/file.h"

#include <elf.h>
#include <errno.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#if defined(__x86_64__)
const unsigned stack_pointer_register = 7;

static bool read_registers(pid_t tid, struct thread_copy *copy)
{
    struct user_regs_struct r;

    if (ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &(struct iovec){&r, sizeof r}) != 0)
        return false;
    const uint64_t ordered[] = {r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8,
                                r.r9,  r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.rip};
    memcpy(copy->registers, ordered, sizeof ordered);
    copy->register_count = COUNT_OF(ordered);
    copy->program_counter = r.rip;
    copy->stack_pointer = r.rsp;
    return true;
}
#elif defined(__aarch64__)
const unsigned stack_pointer_register = 31;

static bool read_registers(pid_t tid, struct thread_copy *copy)
{
    struct user_regs_struct r;

    if (ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &(struct iovec){&r, sizeof r}) != 0)
        return false;
    memcpy(copy->registers, r.regs, sizeof r.regs);
    copy->register_count = COUNT_OF(r.regs) + 1;
    copy->program_counter = r.pc;
    copy->stack_pointer = copy->registers[stack_pointer_register] = r.sp;
    return true;
}
#else
const unsigned stack_pointer_register = 0;

static bool read_registers(pid_t tid, struct thread_copy *copy)
{
    (void)tid, (void)copy;
    errno = ENOSYS;
    return false;
}
#endif

/* In pages, because the read fails from the first piece on that is not mapped. */
static bool copy_stack(pid_t tid, struct thread_copy *copy, struct error *error)
{
    enum { PAGE = 4096 };
    struct iovec pieces[STACK_COPY_SIZE / PAGE];
    uint64_t at = copy->stack_pointer;

    for (size_t i = 0; i < COUNT_OF(pieces); at += pieces[i++].iov_len)
        pieces[i] = (struct iovec){(void *)(uintptr_t)at, PAGE - at % PAGE}; /* NOLINT(performance-no-int-to-ptr) */
    const ssize_t size =
        process_vm_readv(tid, &(struct iovec){copy->stack, sizeof copy->stack}, 1, pieces, COUNT_OF(pieces), 0);
    copy->stack_size = (size_t)LARGER(size, 0);
    return size > 0 || FAIL_CALL(error, "process_vm_readv");
}

/* Other calls could fail with EINTR or return early after a stop, which the program may not expect. */
static bool restarts_after_stop(long number)
{
    static const long restarted[] = {SYS_futex,
                                     SYS_nanosleep,
                                     SYS_clock_nanosleep,
                                     SYS_ppoll,
                                     SYS_pselect6,
                                     SYS_wait4,
                                     SYS_waitid,
                                     SYS_sched_yield,
                                     SYS_restart_syscall,
#ifdef SYS_poll
                                     SYS_poll,
                                     SYS_select,
                                     SYS_pause
#endif
    };

    for (size_t i = 0; i < COUNT_OF(restarted); i++)
        if (number == restarted[i])
            return true;
    return false;
}

/* If the thread does not stop in time, this process ends, which is the only way to let go of it. */
static bool stop_and_copy(pid_t tid, struct thread_copy *copy, struct error *error)
{
    enum { STOP_MS = 2000 };
    int status = 0;

    if (ptrace(PTRACE_SEIZE, tid, NULL, NULL) != 0 || ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) != 0)
        return FAIL_CALL(error, "ptrace");
    for (const int64_t deadline = now_ms() + STOP_MS; waitpid(tid, &status, __WALL | WNOHANG) == 0; pause_briefly())
        if (now_ms() >= deadline)
            _exit(1);

    const bool copied = (read_registers(tid, copy) || FAIL_CALL(error, "ptrace")) && copy_stack(tid, copy, error);
    /* A signal that arrived in between is passed on. */
    ptrace(PTRACE_DETACH, tid, NULL, (long)(WIFSTOPPED(status) && status >> 16 == 0 ? WSTOPSIG(status) : 0));
    return copied;
}

bool copy_thread(uint32_t pid, uint32_t tid, struct thread_copy *copy, struct error *error)
{
    struct blocked_thread blocked;
    struct process_stat stat;
    char text[1280];

    if (!read_value(text, sizeof text, "/proc/%u/task/%u/stat", pid, tid) || !parse_process_stat(text, &stat))
        return FAIL(error, "it has ended");
    if (!read_value(text, sizeof text, "/proc/%u/task/%u/syscall", pid, tid))
        return FAIL(error, "reading /proc/%u/syscall failed: %s", pid, strerror(errno));
    copy->is_blocked = parse_syscall(text, &blocked);
    if (!copy->is_blocked || (stat.state == 'S' && restarts_after_stop(blocked.number)))
        return stop_and_copy((pid_t)tid, copy, error);
    copy->register_count = 0;
    copy->program_counter = blocked.program_counter;
    copy->stack_pointer = blocked.stack_pointer;
    return copy_stack((pid_t)tid, copy, error);
}
