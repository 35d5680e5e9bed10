#include "core/slurm/conf.h"

#include "core/util/os/file.h"
#include "core/util/string.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum { MAX_CONF_SIZE = 16 * 1024 * 1024, MAX_INCLUDE_DEPTH = 4 };

/* A file that includes itself N times would otherwise be read N to the power of the depth times. */
char *read_conf_file(struct conf_files *files, const char *path, int depth)
{
    struct error ignored;
    char real[PATH_MAX];

    if (depth > MAX_INCLUDE_DEPTH || !realpath(path, real))
        return NULL;
    for (size_t i = 0; i < files->count; i++)
        if (streq(files->paths[i], real))
            return NULL;
    *ARENA_PUSH(files->arena, files->paths, files->count) = arena_copy(files->arena, real);
    return read_file(path, MAX_CONF_SIZE, NULL, &ignored);
}

static const char *file_value(struct conf_files *files, const char *path, const char *key, int depth);

static const char *text_value(struct conf_files *files, char *text, const char *path, const char *key, int depth)
{
    struct arena *arena = files->arena;
    const char *found = "";

    while (text) {
        char *line = strsep(&text, "\n");
        char *value = trim(strsep(&line, "#"));

        if (path && strncasecmp(value, "include ", 8) == 0) {
            const char *included = file_value(files, path_beside(arena, path, trim(value + 8)), key, depth + 1);

            found = is_empty(included) ? found : included;
        } else if (strcasecmp(trim(strsep(&value, "=")), key) == 0 && value) {
            found = arena_copy(arena, trim(value));
        }
    }
    return found;
}

static const char *file_value(struct conf_files *files, const char *path, const char *key, int depth)
{
    char *text = read_conf_file(files, path, depth);
    const char *value = text ? text_value(files, text, path, key, depth) : NULL;

    free(text);
    return value;
}

const char *slurm_text_value(struct arena *arena, const char *text, const char *key)
{
    return text_value(&(struct conf_files){arena}, arena_copy(arena, text), NULL, key, 0);
}

const char *path_beside(struct arena *arena, const char *path, const char *name)
{
    return arena_format(arena, "%.*s%s", *name == '/' ? 0 : (int)(path_name(path) - path), path, name);
}

const char *slurm_conf_path(void)
{
    static const char *const usual = "/etc/slurm/slurm.conf", *const configless = "/run/slurm/conf/slurm.conf";

    if (getenv("SLURM_CONF"))
        return getenv("SLURM_CONF");
    return access(usual, F_OK) == 0 ? usual : configless;
}

const char *slurm_conf_value(struct arena *arena, const char *file, const char *key)
{
    const char *conf = slurm_conf_path();

    return file_value(&(struct conf_files){arena}, streq(file, "slurm.conf") ? conf : path_beside(arena, conf, file),
                      key, 0);
}
