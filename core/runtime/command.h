/* Runs another program and keeps what it prints. */
#pragma once

#include "core/runtime/arena.h"

#include <sys/types.h>

/* An argument vector that always ends in NULL. */
struct arguments {
    char **items;
    size_t count;
};

void arguments_add(struct arena *arena, struct arguments *arguments, const char *argument);
void arguments_add_all(struct arena *arena, struct arguments *arguments, char *const *items, size_t count);

#define ARGUMENTS_ADD(arena, arguments, ...)                                               \
    arguments_add_all(arena, arguments, (char *const *)(const char *const[]){__VA_ARGS__}, \
                      COUNT_OF(((const char *const[]){__VA_ARGS__})))

/* The word as a POSIX shell must be given it. */
const char *shell_quote(struct arena *arena, const char *word);

struct command {
    pid_t pid;
    int output_fd;
    int status;         /* the exit status; -1 where it did not start, was killed or ran out of time */
    const char *output; /* standard output and standard error together, up to 1 MiB */
};

/* Its standard input is /dev/null. */
void command_start(struct command *command, const struct arguments *arguments);
void command_finish(struct arena *arena, struct command *command, int64_t deadline);
struct command command_run(struct arena *arena, const struct arguments *arguments, int64_t deadline);
