/* Reads slurm.conf and the files beside it. */
#pragma once

#include "core/util/base.h"

#include <limits.h>
#include <sys/types.h>

struct conf_value {
    bool has_file;       /* false where that file is missing, as on a configless login node, or is past a limit */
    char text[PATH_MAX]; /* "" where the key is not set */
};

/* `file` is "slurm.conf", or a file in the same folder. */
struct conf_value slurm_conf_get(const char *file, const char *key);
/* The same, from the output of `scontrol show config`. It overwrites `text`. */
struct conf_value slurm_text_get(char *text, const char *key);

enum { MAX_CONF_FILES = 1024 };

/* The files that were read while following `include` lines. */
struct conf_files {
    struct {
        dev_t device;
        ino_t inode;
    } items[MAX_CONF_FILES];
    size_t count;
    bool exceeds_limit; /* so some were not read */
};

/* The text, for the caller to free. NULL also for a file that is included too deeply, or a second time. */
char *read_conf_file(struct conf_files *files, const char *path, int depth);
/* Resolves `name` relative to the folder of `path`, or of slurm.conf where `path` is NULL. */
struct conf_value conf_path(const char *path, const char *name);
