/*
 * A bootstrap has two phases. Each has its own deadline, and ends with one result that rank 0 sends to all ranks:
 *   1. every rank connects to rank 0 and opens its GPU; the result carries NCCL's id;
 *   2. every rank creates the communicator and checks an all-reduce.
 */
#pragma once

#include "lib/gpu.h"
#include "lib/sockets.h"

struct bootstrap {
    const commtune_bootstrap_transport *transport; /* NULL where all ranks are in this process */
    struct settings settings;
    int64_t deadline;      /* of the phase */
    struct worker *worker; /* of the phase; NULL where it could not start */
    commtune_error *error;
    int capacity;               /* without a transport: how many communicators the caller has room for */
    struct root_sockets server; /* on rank 0 */
    struct root_info root;      /* on the other ranks, like the next */
    int fd;
};

/* Each waits for the end of the phase, and yields its result. `kind` is the message that reports on the phase. */
struct message root_end_phase(struct bootstrap *bootstrap, enum message_kind kind);
struct message non_root_end_phase(struct bootstrap *bootstrap, enum message_kind kind);

/* This rank's status so far. A worker that is still running counts as timed out. */
struct message own_status(const struct bootstrap *bootstrap, enum message_kind kind);
/* A phase ends this much before its deadline for each hop that its result still has to take. */
int64_t result_margin(const struct bootstrap *bootstrap);
