/*
 * Changes variables, and records each change in COMM_TUNE_APPLIED. A nested step undoes them, so that an outer
 * step's values are not taken for explicit settings.
 */
#pragma once

#include "core/model/node/node_plan.h"
#include "core/util/os/environment.h"

#define UNDO_LOG_VARIABLE "COMM_TUNE_APPLIED"

struct undo_log {
    const struct environment *environment;
    struct container_plan container; /* one that starts without the task's variables gets each change too */
    char entries[120 * 1024];        /* holds any plan's old values, and fits in one variable */
};

/* A NULL value removes the variable. */
void undo_log_set(struct undo_log *undo_log, const char *name, const char *value);

/* Sets only the variables that Apptainer and Singularity turn into `name`, also over an image's value. */
void undo_log_set_in_container(struct undo_log *undo_log, const char *name, const char *value);

/* Sets a variable unless it has a value already. */
void undo_log_offer(struct undo_log *undo_log, const char *name, const char *format, ...) PRINTF_LIKE(3, 4);
bool undo_log_has(const struct undo_log *undo_log, const char *name);
void undo_log_close(const struct undo_log *undo_log);

/* Restores each recorded variable, unless the job has changed it since. */
void undo_log_restore(const struct environment *environment);
