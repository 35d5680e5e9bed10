/* `comm-tune bench`, on the host where it was typed. */
#pragma once

#include "core/config/profile.h"
#include "core/runtime/text.h"
#include "core/util/hostlist.h"
#include "launcher/bench/workload.h"
#include "launcher/srun_child.h"

/* The nodes and their links, from a short check. */
struct platform {
    const char *nodes, *links; /* the links' names; "" on one host */
    const char *left_out;      /* optional: a network that would be used if it were healthy */
    bool has_rdma;
    double link_rate; /* of one node's tested links together, in GB/s; 0 where there are none */
    bool rate_is_declared;
    const char *traits[TRAITS];
};

struct bench {
    struct arena arena;
    struct step_options step;
    struct workload workload;
    bool json, sweeps;
    uint32_t budget_s;
    const char *profile_name;
    const char *mpi_option; /* for srun; NULL where it needs none */
    struct platform platform;
};

/* One step, in new processes. */
struct run {
    const char *backend, *version; /* NULL until the ranks have started */
    uint32_t ranks;
    struct row *rows;
    size_t row_count;
    struct strings transports, notes;
    const char *failure; /* NULL where it ended well */
    int64_t took_ms;
};

struct run_options {
    const struct workload *workload;
    const struct arguments *variables; /* optional */
    uint32_t limit_ms;                 /* 0 for none, as long as results keep coming */
    bool quiet;
    void (*changed)(struct bench *bench, const struct run *run); /* optional: called for each row, as it comes */
};

/* Bus bandwidths in GB/s. */
struct bandwidths {
    double mean, peak;
    size_t count;
};

/* run.c */
struct run run_ranks(struct bench *bench, const struct run_options *options);
/* False once the run has failed. */
bool take_rank_message(struct bench *bench, const struct run_options *options, struct run *run, int ranks_input,
                       const json_t *message);
struct bandwidths summarize_rows(const struct run *run, enum collective only); /* COLLECTIVES for all */

/* allocation.c. Outside a job, it gets one and enters it, so that all steps run on the same nodes. */
int hold_allocation(struct bench *bench, struct srun_child *holder);
int check_platform(struct bench *bench);

/* table.c */
void print_last_row(struct bench *bench, const struct run *run);
const char *table_ending(struct bench *bench, const struct run *run);
json_t *run_json(struct bench *bench, const struct run *run);

/* sweep_result.c */
bool prepare_profile_folder(struct bench *bench, struct error *error);

/* sweep.c. Like the two of allocation.c, it returns the exit status. */
int sweep(struct bench *bench);
