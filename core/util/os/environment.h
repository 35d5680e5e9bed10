/* A set of variables, wherever it is kept: this process, a SPANK handle, or a list. */
#pragma once

#include "core/util/base.h"

struct environment {
    /* The entries ("NAME=value", then NULL) hold until the next change. */
    char *const *(*entries)(void *context);
    /* A NULL value removes the variable. */
    bool (*change)(void *context, const char *name, const char *value);
    void *context;
};

extern const struct environment process_environment;

const char *environment_get(const struct environment *environment, const char *name);
bool environment_set(const struct environment *environment, const char *name, const char *value);

/* The variable as a number, or `fallback` where it is unset or no number up to `limit`. */
uint64_t environment_number(const struct environment *environment, const char *name, uint64_t limit, uint64_t fallback);

bool entry_has_name(const char *entry, const char *name);

/* Slurm's name for this node, from this process's own variables; or else the host name. */
void own_node_name(char *name, size_t size);

/* How many tasks Slurm has started on this node, likewise. */
uint32_t own_local_tasks(void);
