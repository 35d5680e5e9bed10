/* In the srun that mpirun calls to start its daemons. The ranks are the daemons' children, which SPANK never sees. */
#include "spank/plugin.h"

#include "core/report/finding/print.h"
#include "core/util/os/file.h"
#include "core/util/string.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

bool starts_mpirun_daemons(spank_t spank)
{
    char **argv = NULL;
    int argc = 0;

    if (spank_get_item(spank, S_JOB_ARGV, &argc, &argv) != ESPANK_SUCCESS || argc < 1)
        return false;
    const char *program = path_name(argv[0]);
    return streq(program, "orted") || streq(program, "prted") || starts_with(program, "hydra_");
}

static bool stderr_is_discarded(void)
{
    struct stat own, null;

    return fstat(STDERR_FILENO, &own) == 0 && stat("/dev/null", &null) == 0 && S_ISCHR(own.st_mode) &&
           own.st_rdev == null.st_rdev;
}

/* The same open file where the kernel allows that, so that the two share a position in it. */
static int parent_stderr(void)
{
    char path[64];
    int fd = -1;

#ifdef SYS_pidfd_getfd
    int parent = (int)syscall(SYS_pidfd_open, getppid(), 0);

    fd = (int)syscall(SYS_pidfd_getfd, parent, STDERR_FILENO, 0);
    close_fd(&parent);
#endif
    snprintf(path, sizeof path, "/proc/%ld/fd/%d", (long)getppid(), STDERR_FILENO);
    return fd >= 0 ? fd : open(path, O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

/* mpirun sends its srun's output to /dev/null, so the note has to go to mpirun's own. */
void note_mpirun_daemons(const struct options *options, uint32_t job_id)
{
    struct finding note = {FINDING_MPIRUN_DAEMONS, SEVERITY_NOTE, .summary = FACT(MPIRUN_DAEMONS)};

    if (!options->unlogged)
        log_findings(job_id, 0, OUTCOME_UNCHANGED, &(struct finding *){&note}, 1);
    if (options->site_enabled && options->verbosity != VERBOSITY_ALL)
        return;
    int fd = stderr_is_discarded() ? parent_stderr() : -1;
    print_finding(fd >= 0 ? fd : STDERR_FILENO, &note, OUTCOME_UNCHANGED);
    close_fd(&fd);
}
