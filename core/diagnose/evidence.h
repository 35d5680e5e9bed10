/* What the parts of the diagnosis share. */
#pragma once

#include "core/diagnose/diagnose.h"
#include "core/runtime/text.h"

enum activity {
    COMMUNICATING,
    WORKING, /* it reads, writes, compiles or allocates */
    COMPUTING,
    SLEEPING,
    BLOCKED, /* in the kernel, and not to be interrupted */
    STOPPED,
    WAITING,
    WAITING_FOR_GPU,
    SHUTTING_DOWN,
    ACTIVITIES
};

struct rank {
    const struct rank_sample *sample;
    const struct node_sample *node;
    enum activity activity;
    bool is_suspect;
};

struct evidence {
    struct arena *arena;
    const struct step_sample *step;
    struct rank *ranks; /* sorted */
    size_t rank_count;
    size_t counts[ACTIVITIES];
    bool is_on_one_node;
    struct diagnosis diagnosis;
};

#define EACH_RANK(rank, evidence) \
    for (struct rank * (rank) = (evidence)->ranks; (rank) < (evidence)->ranks + (evidence)->rank_count; (rank)++)

/* ranks.c */
struct evidence gather_evidence(struct arena *arena, const struct step_sample *step);
bool is_waiting(const struct rank *rank);
size_t count_waiting(const struct evidence *evidence);
/* Whether a rank without a stack trace uses the CPU or sleeps as its library does in a wait. */
bool seems_to_wait(const struct rank_sample *sample);

struct stall {
    uint32_t ms;
    bool is_exact; /* else it has lasted at least that long */
};

/* conclusion.c */
struct stall measure_stall(const struct evidence *evidence);
void conclude(struct evidence *evidence, enum finding_kind kind, bool is_certain, struct fact summary);
/* The same for a stall, whose length goes into the summary. */
void conclude_stall(struct evidence *evidence, enum finding_kind kind, bool is_certain, struct fact summary);
void add_fact(struct evidence *evidence, struct fact fact);
void blame_node(struct evidence *evidence, const struct node_sample *node);
void blame_number(struct evidence *evidence, uint32_t rank);
void blame_rank(struct evidence *evidence, struct rank *rank);
void blame_ranks_of(struct evidence *evidence, const struct node_sample *node);
/* Such as "ranks 0-2,4". */
const char *ranks_text(struct arena *arena, const uint32_t *ranks, size_t count);
const char *blamed_text(struct evidence *evidence);
/* Such as "15 ranks". */
const char *count_text(struct arena *arena, size_t count);

/* groups.c. Adds a line for each suspect and each group of ranks that do the same, and says what could not be read. */
void describe_ranks(struct evidence *evidence);

/* Each of these is true if it has reached a conclusion. */
bool find_missing_rank(struct evidence *evidence);
bool find_lost_link(struct evidence *evidence);
bool find_lost_node(struct evidence *evidence);
bool find_lost_connection(struct evidence *evidence);
