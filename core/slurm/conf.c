#include "core/slurm/conf.h"

#include "core/util/os/file.h"
#include "core/util/string.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_CONF_SIZE = 16 * 1024 * 1024, MAX_INCLUDE_DEPTH = 8 };

/* A file that includes itself N times would otherwise be read N to the power of the depth times. */
char *read_conf_file(struct conf_files *files, const char *path, int depth)
{
    struct error ignored;
    struct stat status;

    if (stat(path, &status) != 0)
        return NULL;
    for (size_t i = 0; i < files->count; i++)
        if (files->items[i].device == status.st_dev && files->items[i].inode == status.st_ino)
            return NULL;
    if (depth > MAX_INCLUDE_DEPTH || files->count == MAX_CONF_FILES || status.st_size > MAX_CONF_SIZE) {
        files->exceeds_limit = true;
        return NULL;
    }
    files->items[files->count].device = status.st_dev;
    files->items[files->count++].inode = status.st_ino;
    return read_file(path, MAX_CONF_SIZE, NULL, &ignored);
}

static const char *slurm_conf_path(void)
{
    static const char *const usual = "/etc/slurm/slurm.conf", *const configless = "/run/slurm/conf/slurm.conf";
    const char *named = getenv("SLURM_CONF");

    return named ? named : access(usual, F_OK) == 0 ? usual : configless;
}

struct conf_value conf_path(const char *path, const char *name)
{
    struct conf_value result = {0};

    path = path ? path : slurm_conf_path();
    string_append(result.text, sizeof result.text, "%.*s%s", *name == '/' ? 0 : (int)(path_name(path) - path), path,
                  name);
    return result;
}

/* Searches the file at `path`, or `text` where `path` is NULL. The last assignment wins. */
static void search(struct conf_files *files, const char *path, char *text, int depth, const char *key,
                   struct conf_value *found)
{
    char *contents = path ? text = read_conf_file(files, path, depth) : NULL;

    found->has_file |= text != NULL;
    while (text) {
        char *line = strsep(&text, "\n");
        char *value = trim(strsep(&line, "#"));

        if (path && strncasecmp(value, "include ", 8) == 0)
            search(files, conf_path(path, trim(value + 8)).text, NULL, depth + 1, key, found);
        else if (same_word(trim(strsep(&value, "=")), key) && value)
            string_copy(found->text, sizeof found->text, trim(value));
    }
    free(contents);
}

struct conf_value slurm_text_get(char *text, const char *key)
{
    struct conf_value found = {0};

    search(NULL, NULL, text, 0, key, &found);
    return found;
}

struct conf_value slurm_conf_get(const char *file, const char *key)
{
    const struct conf_value beside = conf_path(NULL, file);
    struct conf_files files = {0};
    struct conf_value found = {0};

    search(&files, streq(file, "slurm.conf") ? slurm_conf_path() : beside.text, NULL, 0, key, &found);
    return files.exceeds_limit ? (struct conf_value){0} : found;
}
