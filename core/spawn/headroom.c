#include "core/spawn/headroom.h"

#include <ctype.h>
#include <dirent.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* `ulimit -u` counts all of a user's threads on the host. Each is a subfolder of /proc/PID/task. */
static uint64_t count_own_threads(void)
{
    DIR *processes = opendir("/proc");
    uint64_t count = 0;

    for (const struct dirent *entry = NULL; processes && (entry = readdir(processes));) {
        char path[sizeof entry->d_name + sizeof "/task"];
        struct stat status;

        snprintf(path, sizeof path, "%s/task", entry->d_name);
        if (isdigit((unsigned char)*path) && fstatat(dirfd(processes), path, &status, 0) == 0 &&
            status.st_uid == getuid())
            count += LARGER(status.st_nlink, 3) - 2;
    }
    if (processes)
        closedir(processes);
    return count;
}

/* srun has a socket for each node, and a thread for each branch of the tree that it sends its request along. */
bool limits_have_headroom(uint32_t node_count, struct error *error)
{
    enum { HEADROOM = 32, TREE_WIDTH = 50, HIGHEST_COUNTED_LIMIT = 1024 };
    struct rlimit files, threads;

    if (getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_max < (rlim_t)HEADROOM + node_count)
        return FAIL(error, "the limit of %ju open files (ulimit -n) leaves no room for comm-tune",
                    (uintmax_t)files.rlim_max);
    if (getuid() != 0 && getrlimit(RLIMIT_NPROC, &threads) == 0 && threads.rlim_cur <= HIGHEST_COUNTED_LIMIT &&
        threads.rlim_cur < count_own_threads() + HEADROOM + SMALLER(node_count, TREE_WIDTH))
        return FAIL(error, "the limit of %ju processes (ulimit -u) leaves no room for comm-tune",
                    (uintmax_t)threads.rlim_cur);
    return true;
}
