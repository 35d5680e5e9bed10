/*
 * The files that the step's tasks see, which are a container's where they run in one. Until a root is set, they are
 * this process's own. The setters must not be called while another thread looks up a path.
 */
#pragma once

#include "core/util/base.h"

#include <limits.h>

struct file_path {
    char text[PATH_MAX];
};

/* A folder or file of this host, and where the tasks see it. */
struct bind_mount {
    const char *source, *target;
};

struct task_root {
    const char *folder;              /* NULL for an image whose files cannot be read */
    const struct bind_mount *mounts; /* a later one covers an earlier one */
    size_t mount_count;
    const char *working_folder; /* NULL where relative paths mean the same to this process */
};

/* Keeps the pointer. NULL stands for this process's own files. */
void set_task_root(const struct task_root *root);

/* Likewise for the calling thread alone, where the tasks enter the container later. NULL ends it. */
void set_thread_task_root(const struct task_root *root);

/* Where this process finds a file of the tasks; "" where it cannot. */
struct file_path task_file(const char *path);

/* As realpath(3) and find_in_path. Their results are paths as the tasks see them. */
bool task_real_path(const char *path, struct file_path *real);
bool find_task_file(const char *folders, const char *name, int mode, struct file_path *found);
