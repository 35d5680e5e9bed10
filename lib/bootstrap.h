/*
 * A bootstrap has two phases, each with its own deadline and with one verdict from rank 0 at its end:
 *   1. every rank arrives and opens its GPU; the verdict carries NCCL's id;
 *   2. every rank joins the communicator and checks an all-reduce.
 */
#pragma once

#include "lib/gpu.h"
#include "lib/sockets.h"

struct bootstrap {
    const commtune_courier *courier;
    struct settings settings;
    int64_t deadline; /* of the phase */
    struct opening *opening;
    struct joining *joining;
    commtune_error *error;
};

/* Each is true where the communicator works on every rank. */
bool bootstrap_root(struct bootstrap *bootstrap);
bool bootstrap_other(struct bootstrap *bootstrap);

/* This rank's note, with its GPU once that is open. */
struct note own_note(const struct bootstrap *bootstrap, enum note_kind kind);

/* A phase ends this much before its deadline for each step that the verdict still has to take. */
int64_t verdict_margin(const struct bootstrap *bootstrap);
