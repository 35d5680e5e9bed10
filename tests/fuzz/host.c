/* Keeps the host out of a run, whatever path an input names. The linker's --wrap leads the product's calls here. */
#include "tests/fuzz/fuzz.h"

#include "launcher/launch/launch.h"

#include <errno.h>
#include <glob.h>
#include <unistd.h>

int __real_open(const char *path, int flags, mode_t mode);
int __real_glob(const char *pattern, int flags, int (*failed)(const char *, int), glob_t *found);

static bool is_outside(const char *path)
{
    static char folder[PATH_MAX];

    if (!*folder && getcwd(folder, sizeof folder))
        string_append(folder, sizeof folder, "/");
    return (*path == '/' && !starts_with(path, folder)) || strstr(path, "..");
}

int __wrap_open(const char *path, int flags, mode_t mode)
{
    errno = ENOENT;
    return is_outside(path) ? -1 : __real_open(path, flags, mode);
}

/* Even ".*" leads out of the folder, so a pattern may name no folder at all. */
int __wrap_glob(const char *pattern, int flags, int (*failed)(const char *, int), glob_t *found)
{
    return strchr(pattern, '/') ? GLOB_NOMATCH : __real_glob(pattern, flags, failed, found);
}

bool __wrap_get_own_cpus(struct bitset *cpus)
{
    *cpus = sample_machine()->cpus;
    return true;
}

bool __wrap_set_own_cpus(const struct bitset *cpus)
{
    return bitset_count(cpus) > 0;
}
