#pragma once

#include "core/runtime/arena.h"

/* A value in slurm.conf or a file beside it: "" where it is not set, and NULL where this host has no such file. */
const char *slurm_conf_value(struct arena *arena, const char *file, const char *key);

/* The same, in the text of such a file or of `scontrol show config`. */
const char *slurm_text_value(struct arena *arena, const char *text, const char *key);

/* A file of Slurm's, and those that it includes. */
struct conf_files {
    struct arena *arena;
    const char **paths; /* those that have been read */
    size_t count;
};

/* The text, for the caller to free. NULL also for a file that is included too deeply, or a second time. */
char *read_conf_file(struct conf_files *files, const char *path, int depth);

/* Where slurm.conf is, or would be. */
const char *slurm_conf_path(void);

/* `name` as a file that `path` names would mean it: in the same folder, unless it is a full path. */
const char *path_beside(struct arena *arena, const char *path, const char *name);
