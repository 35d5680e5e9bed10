/* What a task will see inside Apptainer or Singularity, from the command line and the image. Nothing here runs them. */
#pragma once

#include "core/inventory/shell/shell.h"
#include "core/model/node/node_plan.h"
#include "core/util/os/task_files.h"

/* A variable that the container does not inherit from the task. */
struct container_variable {
    const char *name, *origin;
    bool is_option; /* from --env or --env-file, which outrank the task's variables */
};

struct apptainer {
    struct container_plan plan;
    struct task_root root;
    struct environment variables;
    struct container_variable *own; /* of two with one name, the later holds */
    size_t own_count;
    struct strings command; /* what runs inside; empty unless all of it is known, and the task runs nothing else */
};

/* The last container that the command or its scripts start. Without one, `plan.kind` is CONTAINER_NONE. */
void find_apptainer(struct arena *arena, const struct environment *job, const struct task_context *task,
                    struct strings command, struct apptainer *found);

/* For the shell, with the words from `apptainer` on. */
void read_apptainer_call(struct shell *shell, struct strings words);

/* image.c: the scripts that set an image's variables, in order. None where the image cannot be read. */
struct strings read_image_scripts(struct arena *arena, const char *image);
