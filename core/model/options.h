/* How a step is to be treated: its options on top of the site's policy, its profiles, and srun's binding options. */
#pragma once

#include "core/model/finding.h"
#include "core/model/net_list.h"
#include "core/util/net/socket.h"

enum { MAX_OPTIONS_LENGTH = 4096, MAX_REPORT_PATH = 1024, MAX_PROFILES = 8, MAX_PROFILE_NAME = 512 };

enum { LONGEST_TIMEOUT_MS = 300000, LONGEST_JOIN_MS = 120000 };
enum { DEFAULT_STALL_MS = 60000, SHORTEST_STALL_MS = 2000, LONGEST_STALL_MS = 86400000 };

enum mode { MODE_OFF, MODE_OBSERVE, MODE_REPAIR, MODE_ON, MODE_STRICT };

/* What a job is told where only the site enabled comm-tune. A stop is always explained. */
enum verbosity { VERBOSITY_FAULTS, VERBOSITY_ALL, VERBOSITY_NONE };

/* Flat, so that the plugin can hand it to the coordinator as it is. All zeros means off. */
struct options {
    enum mode mode;
    bool verbose, debug, torch, jax;
    bool hccl;
    bool job_scope;
    bool bind_none, own_gpus, own_nics;
    bool ignored[FINDING_KINDS];
    struct net_list nets;
    uint32_t timeout_ms; /* 0 for the default */
    bool sets_watch;     /* the job has chosen `watch_ms`, and not the site */
    uint32_t watch_ms, kill_ms;
    char report[MAX_REPORT_PATH], capture[MAX_REPORT_PATH];
    char profiles[MAX_PROFILES][MAX_PROFILE_NAME];
    size_t profile_count;

    /* Only the site's policy sets these. */
    bool site_enabled;  /* the mode is the site's default, so only what the job needs is changed */
    bool covers_mpirun; /* that default also applies to a plain mpirun */
    enum verbosity verbosity;
    bool unlogged, logs_all;
    struct {
        bool is_set;
        enum severity to;
    } severities[FINDING_KINDS];
    struct net_list preferred, forbidden;
    struct port_range ports;
    uint32_t join_ms; /* 0 for the default */
};

/* What a task must know even if its node gets no verdict. */
struct fallback {
    bool stop, quiet, unlogged;
    int64_t trace_start_us; /* 0 unless `debug` is on */
};

enum severity options_severity(const struct options *options, enum finding_kind kind);

/* The length of a stall that is reported, or 0 where the step is not watched. `node_count` may be 0 for unknown. */
uint32_t options_stall_ms(const struct options *options, size_t node_count);

const char *mode_name(enum mode mode);
bool mode_stops_on(enum mode mode, enum severity severity);

enum { MAX_PROFILE_TEXT = 4096, MAX_PROFILE_VARIABLES = 48, MAX_TRAIT_LENGTH = 128 };

/* What a measured profile's gain depends on. */
enum trait { TRAIT_GPU, TRAIT_CPU, TRAIT_NETWORK, TRAIT_NCCL, TRAITS };

/* All the profiles of a step, merged. It is flat, like the options. */
struct profile {
    char names[256];
    char variables[MAX_PROFILE_TEXT];           /* "NAME=value", each ended by a newline; of two the later wins */
    char measured_on[TRAITS][MAX_TRAIT_LENGTH]; /* "" where nothing is recorded */
};

const char *trait_name(enum trait trait);

/* What the job's own command line says about binding. It wins over comm-tune's choice. */
struct binding_options {
    bool binds_cpus;             /* or its memory, or its GPUs in a way that depends on the CPUs */
    bool gpus_per_task;          /* each task is shown only some of the step's GPUs */
    bool shares_gpus;            /* and no cgroup keeps it from the others */
    bool in_container;           /* so that the files and variables of the host say little about the tasks */
    bool names_mpi;              /* srun was given --mpi */
    bool by_mpirun;              /* and not by srun */
    bool starts_daemons;         /* each task is a daemon, whose ranks inherit its variables */
    uint32_t lost_cpus_per_task; /* what sbatch or salloc was given, where srun was not */
};
