/* Runs another program and keeps what it prints. */
#pragma once

#include "core/runtime/arena.h"
#include "core/util/clock.h"

#include <sys/types.h>

/* An argument vector that always ends in NULL. */
struct arguments {
    char **items;
    size_t count;
};

/* A view of a vector such as argv, to which nothing may be added. */
struct arguments arguments_of(char **items);
void arguments_add(struct arena *arena, struct arguments *arguments, const char *argument);
void arguments_add_all(struct arena *arena, struct arguments *arguments, char *const *items, size_t count);

#define ARGUMENTS_ADD(arena, arguments, ...)                                               \
    arguments_add_all(arena, arguments, (char *const *)(const char *const[]){__VA_ARGS__}, \
                      COUNT_OF(((const char *const[]){__VA_ARGS__})))

/* The argument, quoted for a POSIX shell. */
const char *shell_quote(struct arena *arena, const char *argument);

struct command {
    pid_t pid;
    int output_fd;
    int status;         /* the exit status; -1 where it did not start, was killed or ran out of time */
    const char *output; /* standard output and standard error together, up to 16 MiB */
};

/* Its standard input is /dev/null. */
void command_start(struct command *command, const struct arguments *arguments);
void command_finish(struct arena *arena, struct command *command, int64_t deadline);
struct command command_run(struct arena *arena, const struct arguments *arguments, int64_t deadline);
/* Runs a Slurm command that answers at once, with a timeout of 5 s. */
#define COMMAND_QUERY(arena, ...) \
    command_run(arena, &(struct arguments){(char **)(const char *[]){__VA_ARGS__, NULL}}, now_ms() + 5000)
