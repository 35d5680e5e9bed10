#include "core/util/os/task_files.h"

#include "core/util/string.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const struct task_root *process_root;
static _Thread_local const struct task_root *thread_root;

void set_task_root(const struct task_root *root)
{
    process_root = root;
}

void set_thread_task_root(const struct task_root *root)
{
    thread_root = root;
}

static const struct task_root *current_root(void)
{
    return thread_root ? thread_root : process_root;
}

static struct file_path joined(const char *first, const char *separator, const char *second)
{
    struct file_path path = {""};

    if (!first || !string_append(path.text, sizeof path.text, "%s%s%s", first, separator, second))
        *path.text = '\0';
    return path;
}

/* For an absolute path whose folders are not symbolic links. */
static struct file_path on_host(const char *path)
{
    for (size_t i = current_root()->mount_count; i-- > 0;) {
        const struct bind_mount *mount = &current_root()->mounts[i];
        const size_t length = strlen(mount->target);

        if (starts_with(path, mount->target) && (path[length] == '/' || !path[length]))
            return joined(mount->source, "", path + length);
    }
    return joined(current_root()->folder, "", path);
}

static bool is_mount_point(const char *path)
{
    for (size_t i = 0; i < current_root()->mount_count; i++)
        if (streq(current_root()->mounts[i].target, path))
            return true;
    return false;
}

/* The kernel would look for the target of an absolute link on the host. */
static bool follow_links(const char *path, struct file_path *real)
{
    enum { MAX_LINKS = 40 };
    struct file_path rest = joined(*path == '/' ? "" : current_root()->working_folder, "/", path), part;
    size_t links = 0;

    *real->text = '\0';
    if (!*rest.text)
        return false;
    for (const char *at = rest.text; list_next(&at, "/", part.text, sizeof part.text);) {
        char *end = real->text + strlen(real->text);

        if (streq(part.text, "..") && *real->text)
            *strrchr(real->text, '/') = '\0';
        if (streq(part.text, ".") || streq(part.text, ".."))
            continue;
        if (!string_append(real->text, sizeof real->text, "/%s", part.text))
            return false;
        const ssize_t length =
            is_mount_point(real->text) ? 0 : readlink(on_host(real->text).text, part.text, sizeof part.text - 1);
        if (length <= 0)
            continue;
        part.text[length] = '\0';
        *(*part.text == '/' ? real->text : end) = '\0';
        rest = joined(part.text, "/", at);
        at = rest.text;
        if (!*at || ++links > MAX_LINKS)
            return false;
    }
    return true;
}

static bool is_own_path(const char *path)
{
    return !current_root() || !*path || (*path != '/' && !current_root()->working_folder);
}

struct file_path task_file(const char *path)
{
    struct file_path real;

    if (is_own_path(path))
        return joined(path, "", "");
    return follow_links(path, &real) ? on_host(real.text) : (struct file_path){""};
}

bool task_real_path(const char *path, struct file_path *real)
{
    if (is_own_path(path))
        return realpath(path, real->text) != NULL;
    return follow_links(path, real) && access(on_host(real->text).text, F_OK) == 0;
}

bool find_task_file(const char *folders, const char *name, int mode, struct file_path *found)
{
    struct stat status;

    while (list_next(&folders, ":", found->text, sizeof found->text)) {
        const struct file_path own =
            task_file(string_append(found->text, sizeof found->text, "/%s", name) ? found->text : "");

        if (access(own.text, mode) == 0 && stat(own.text, &status) == 0 && !S_ISDIR(status.st_mode))
            return true;
    }
    return false;
}
