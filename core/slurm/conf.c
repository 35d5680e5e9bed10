#include "core/slurm/conf.h"

#include "core/util/os/file.h"
#include "core/util/string.h"

#include <ctype.h>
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

struct search {
    const char *key;
    struct conf_value found;
    char cluster[256];
    struct conf_files files;
};

/* Slurm replaces %c with the cluster's name, in lower case. */
static struct conf_value included_path(const struct search *search, const char *path, const char *name)
{
    char expanded[PATH_MAX] = "";

    for (const char *mark; (mark = strstr(name, "%c")); name = mark + strlen("%c"))
        string_append(expanded, sizeof expanded, "%.*s%s", (int)(mark - name), name, search->cluster);
    string_append(expanded, sizeof expanded, "%s", name);
    return conf_path(path, expanded);
}

static void read_assignment(struct search *search, char *value)
{
    const char *key = trim(strsep(&value, "="));

    if (value && same_word(key, search->key))
        string_copy(search->found.text, sizeof search->found.text, trim(value));
    if (value && same_word(key, "ClusterName")) {
        string_copy(search->cluster, sizeof search->cluster, trim(value));
        for (char *letter = search->cluster; *letter; letter++)
            *letter = (char)tolower((unsigned char)*letter);
    }
}

/* The last assignment wins. */
static void search_file(struct search *search, const char *path, int depth)
{
    const size_t keyword = strlen("include");
    char *text = read_conf_file(&search->files, path, depth);

    search->found.has_file |= text != NULL;
    for (char *rest = text; rest;) {
        char *line = strsep(&rest, "\n");

        line = trim(strsep(&line, "#"));
        if (strncasecmp(line, "include", keyword) == 0 && isblank((unsigned char)line[keyword]))
            search_file(search, included_path(search, path, trim(line + keyword)).text, depth + 1);
        else
            read_assignment(search, line);
    }
    free(text);
}

struct conf_value slurm_text_get(char *text, const char *key)
{
    struct search search = {key, {.has_file = true}};

    while (text)
        read_assignment(&search, strsep(&text, "\n"));
    return search.found;
}

struct conf_value slurm_conf_get(const char *file, const char *key)
{
    const struct conf_value beside = conf_path(NULL, file);
    struct search search = {key};

    search_file(&search, streq(file, "slurm.conf") ? slurm_conf_path() : beside.text, 0);
    return search.files.exceeds_limit ? (struct conf_value){0} : search.found;
}
