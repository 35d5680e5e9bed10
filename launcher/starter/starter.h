/* A process starter: the program that starts a job's tasks. To add one, add its file and list it in `starters`. */
#pragma once

#include "core/bind/apply.h"
#include "launcher/launch/launch.h"

struct process_starter {
    enum starter kind;
    const char *names; /* patterns for its program's name, with blanks between */

    /* How many arguments follow an option as its values, or UNKNOWN_OPTION. */
    int (*count_values)(const char *option);
    bool scans_all_arguments; /* it recognises its options even in place of a value, and after the program */
    bool options_per_segment; /* an option holds only up to the next colon */
    /* An option with which it finds or copies the program itself, so that the program cannot be wrapped; or NULL. */
    const char *(*find_unwrappable)(const struct launch *launch);
    /* Reads its configuration, and adds the options that the job needs. It runs before the functions below. */
    bool (*prepare)(struct launch *launch, struct error *error);

    struct binding_options (*user_binding)(const struct launch *launch);
    const char *no_binding[2]; /* optional: the option and value that turn its own binding off */

    /* These three are for a starter with daemons of its own. The hosts do not include this one. */
    bool (*find_hosts)(struct launch *launch, struct strings *hosts, struct error *error);
    struct arguments (*remote_shell)(const struct launch *launch); /* empty where Slurm starts the daemons */
    void (*set_daemon_network)(struct launch *launch, const struct strings *hosts);

    const char *forwarded_prefix;       /* optional: it passes only variables with this prefix to every task */
    struct task (*identify_task)(void); /* in a task; its world size is 0 where another starter started it */
};

extern const struct process_starter srun_starter, open_mpi_starter, *const starters[];

/* srun.c, also for `check` and `bench`. */
void read_srun_ports(struct launch *launch);
/* The --mpi that the job needs, or NULL where it or the site has named one, or none can be loaded. */
const char *mpi_option_for(struct launch *launch);
bool wrap_task_table(struct launch *launch, const char *path, struct error *error);
