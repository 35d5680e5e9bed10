/* `comm-tune srun` and `comm-tune mpirun`: the user's command line, and what comm-tune adds to it. */
#pragma once

#include "core/inventory/inventory.h"
#include "core/runtime/command.h"
#include "core/spawn/request.h"
#include "core/util/string.h"

/* One program with its options. A colon separates several, for srun and mpirun alike. */
struct segment {
    struct arguments options, program;
};

struct launch {
    struct arena *arena;
    const struct process_starter *starter;
    const char *starter_path; /* as the user typed it */
    const char *self;
    struct segment *segments;
    size_t segment_count;
    bool dry_run;
    const char *slurm_settings; /* the cached output of scontrol show config */
    struct inventory settings;  /* this host's variables, with those of the MPI's files */
    struct policy policy;
    struct coordinator_request request;

    const char *task_table; /* with --multi-prog: a copy of its file, in which each program is wrapped */
    struct arguments added_options, added_variables;
};

/* launch.c: fills the request from the site's policy and the job's options. It removes --comm-tune from srun's. */
bool start_request(struct launch *launch, const struct arguments *tunes, struct error *error);
/* split.c. `arguments` are those after the starter's name. */
bool split_command(struct launch *launch, char *const *arguments, size_t count, struct error *error);

/* hosts.c. Entries look like "n1:4" or "n1 slots=4". This host and duplicates are left out. */
void add_hosts(struct arena *arena, struct strings *hosts, const char *list, const char *separators);
/* Reports hosts that are unreachable or lack comm-tune. False if the job must not start. */
bool check_hosts(struct launch *launch, const struct strings *hosts);

/* Both are NULL where the routes to the hosts do not show one network. */
struct daemon_network {
    const char *range;  /* it holds this host's address and those of all the others */
    const char *others; /* this host's interfaces outside it */
};

struct daemon_network daemon_network(struct arena *arena, const struct strings *hosts);

/* An argument that the starter would take for its own gets this prefix, which the task's wrapper removes. */
#define ARGUMENT_ESCAPE '%'
