#include "spank/plugin.h"

#include "core/util/string.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

/* The path depends on nothing that a user controls. */
const char *helper_path(void)
{
    static char path[PATH_MAX];
    Dl_info plugin;

    if (dladdr(path, &plugin) && plugin.dli_fname && realpath(plugin.dli_fname, path)) {
        path[path_name(path) - path] = '\0';
        if (string_append(path, sizeof path, "comm-tune") && access(path, F_OK) == 0)
            return path;
    }
    return COMM_TUNE_BINDIR "/comm-tune";
}
