/* The subcommands. Each has one table of options, which drives both its parsing and its --help. */
#pragma once

#include "core/inventory/topology/sources.h"
#include "core/runtime/command.h"

enum { EXIT_FAILED = 1, EXIT_USAGE = 2 };

struct command_option {
    const char *name;
    char letter;       /* 0 for none */
    const char *value; /* its placeholder in the help; NULL where the option takes none */
    const char *help;
    /* One of these receives it. */
    bool *flag;
    const char **text;
    struct arguments *list;
    bool (*parse)(const char *value, struct error *error); /* the error continues a sentence after the option */
    uint32_t *number;
    uint32_t min, max; /* an option without a value stores `min` */
};

struct subcommand {
    const char *name, *usage, *summary;
    const struct command_option *options; /* ended by one without a name */
    const char *notes;                    /* optional: the end of its help */
    int max_operands;
    bool forwards_operands;      /* they are srun's or mpirun's, so the first one ends the options */
    int (*run)(char **operands); /* returns the exit status */
};

extern const struct subcommand launch_command, check_command, why_command, stats_command, bench_command, plan_command,
    snapshot_command, replay_command, config_command, *const subcommands[];

/* comm-tune runs these itself. */
int task_main(char **arguments);
int rank_main(char **arguments);
int route_main(char **arguments);
int describe_main(char **arguments);
int fork_agent_main(char **program);

/* subcommand.c. All return an exit status. */
int run_subcommand(const struct subcommand *subcommand, int argc, char **argv);
int print_help(const struct subcommand *subcommand);
int print_result(const char *text);
int exit_error(int status, const char *format, ...) PRINTF_LIKE(2, 3);
#define usage_error(...) exit_error(EXIT_USAGE, __VA_ARGS__)

/* task/task.c */
uint32_t env_number(const char *name, uint32_t fallback);
/* Copies the session's variables from one prefix to another. Those with a prefix `from` are removed. */
void copy_session_env(struct arena *arena, const char *from, const char *to);
/* launch/launch.c */
const char *own_path(struct arena *arena);
/* snapshot.c: this node, as far as this process may use it. */
bool read_local_node(struct arena *arena, struct inventory *inventory, struct machine *machine, struct error *error);
