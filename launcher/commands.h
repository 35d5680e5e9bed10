/* The subcommands. Each gets the arguments from its own name on, and returns the exit status. */
#pragma once

#include "core/inventory/topology/sources.h"

enum { EXIT_FAILED = 1, EXIT_USAGE = 2 };

int command_launch(int argc, char **argv); /* from its first option on */
int command_task(int argc, char **argv);
int command_check(int argc, char **argv);
int command_bench(int argc, char **argv);
int command_rank(int argc, char **argv);
int command_plan(int argc, char **argv);
int command_snapshot(int argc, char **argv);
int command_config(int argc, char **argv);

/* launch/launch.c */
bool is_starter(const char *name);
const char *own_path(struct arena *arena);

/* main.c: prints the error and where help is. Returns EXIT_USAGE. */
int usage_error(const char *format, ...) PRINTF_LIKE(1, 2);
int print_help(void);

/* The error for getopt_long's '?' or ':'. Yields false. */
bool refuse_option(char **argv, int option, struct error *error);

/* Returns the exit status: a result that could not be written is a failure. */
int print_result(const char *text);

/* snapshot.c: this node, as far as this process may use it. */
bool look_at_node(struct arena *arena, struct inventory *inventory, struct machine *machine, struct error *error);
