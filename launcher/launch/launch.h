/* `comm-tune srun` and `comm-tune mpirun`: the user's command line, and what comm-tune makes of it. */
#pragma once

#include "core/inventory/inventory.h"
#include "core/runtime/command.h"
#include "core/spawn/request.h"

/* One program with its options. A colon separates several, for srun and mpirun alike. */
struct segment {
    struct arguments options, program;
};

struct launch {
    struct arena *arena;
    const struct dialect *dialect;
    const char *starter; /* srun or mpirun, as the user named it */
    const char *self;
    struct segment *segments;
    size_t segment_count;
    bool dry_run;
    const char *slurm_settings; /* what scontrol shows, once it has been asked */
    struct inventory settings;  /* for mpirun: this host's, with those of Open MPI's files */
    struct policy policy;

    struct coordinator_request request;
    const char *task_table;           /* with --multi-prog: a copy of its file, in which each program is wrapped */
    struct arguments added_options;   /* for every segment */
    struct arguments added_variables; /* "NAME=value" */
};

/* What differs between the two. */
struct dialect {
    enum starter kind;
    /* How many arguments follow an option as its values, or UNKNOWN_OPTION. */
    int (*count_values)(const char *option);
    /* Options with which the starter names or moves the program itself, so that it cannot be wrapped. */
    const char *unwrappable;
    /* Reads the user's options and adds comm-tune's. Returns the exit status where the job must not start, else 0. */
    int (*prepare)(struct launch *launch);
};

extern const struct dialect srun_dialect, mpirun_dialect;

/* split.c. `arguments` are those behind the starter's name. */
bool split_command(struct launch *launch, char *const *arguments, size_t count, struct error *error);

/* hosts.c: for mpirun. */
struct mpirun_hosts {
    const char **names; /* but for this host */
    size_t count;
    bool by_slurm;
};

bool find_hosts(struct launch *launch, struct mpirun_hosts *hosts, struct error *error);

/* Both are NULL where the routes to the hosts do not show one network. */
struct daemon_network {
    const char *range;  /* it holds this host's address and those of all the others */
    const char *others; /* this host's interfaces outside it */
};

struct daemon_network daemon_network(struct arena *arena, const struct mpirun_hosts *hosts);
bool check_hosts(struct launch *launch, const struct mpirun_hosts *hosts, struct error *error);

/* mpirun.c. An option's value, or a parameter's from wherever mpirun would take it; else NULL. */
const char *mpirun_option(const struct launch *launch, const char *names, size_t skip);
const char *mpirun_parameter(const struct launch *launch, const char *names);

/* srun.c: the job's wishes, and SrunPortRange. */
void read_srun_request(struct launch *launch);

/* srun.c: the --mpi that the job needs, or NULL where it or the site has named one, or none can be loaded. */
const char *mpi_option_for(struct launch *launch);

/* multi_prog.c: sets the task table. */
bool wrap_task_table(struct launch *launch, const char *path, struct error *error);

/* launch.c: the site's policy and all the words. It takes the plugin's option off srun's. */
bool resolve_job_config(struct launch *launch, const struct arguments *tunes, struct error *error);

/* An argument that srun or mpirun would take for its own gets this in front, and the task's wrapper takes it off. */
#define ARGUMENT_ESCAPE '%'

/* mpirun passes variables with this prefix to every rank by itself, and keeps them off its ssh command line. */
#define MPIRUN_CARRIER "OMPI_"
