/* A step that `check` or `bench` starts and watches. srun has its own process group, so Ctrl-C does not reach it. */
#pragma once

#include "core/runtime/command.h"

/* srun's exit status for an option that it does not know. */
enum { SRUN_USAGE_ERROR = 255 };

struct srun_child {
    struct command command; /* its output is srun's standard error, if that was kept */
    int input, output;      /* pipes to the tasks' standard input, and from their standard output */
    char unread[32 * 1024];
    size_t unread_size;
};

/* srun's options as the user gave them after "--", and the values of --tune. */
struct step_options {
    struct arguments options, tunes;
};

/* `operands` point into argv. False also where there are none outside an allocation. */
bool take_srun_options(struct step_options *step, char **operands, struct error *error);

/* Adds the user's options, so that the step runs beside any other of its job. */
void add_srun_options(struct arena *arena, struct arguments *command, const struct step_options *step);

/* `variables` are "NAME=value", and may be NULL. */
bool srun_start(struct srun_child *child, const struct arguments *command, const struct arguments *variables,
                bool keeps_errors, struct error *error);

/* The next line of the tasks' output. NULL at its end, at the deadline, and after an interruption. */
const char *srun_read_line(struct arena *arena, struct srun_child *child, int64_t deadline);

/* Waits `grace_ms` for srun to end, and then cancels its step. Returns its exit status, or -1. */
int srun_finish(struct arena *arena, struct srun_child *child, uint32_t grace_ms);

/* From now on SIGINT, SIGTERM and SIGHUP do not end this process, but make the descriptor readable. */
int interruption_fd(void);
bool is_interrupted(void);
