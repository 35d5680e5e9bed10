/* The variables that lead one step's agents to its coordinator. They start with SLURM to survive --export=NONE. */
#pragma once

#include "core/base/environment.h"

#define TICKET_PREFIX "SLURM_COMM_TUNE_"
#define TICKET_ADDRESSES TICKET_PREFIX "ADDRESSES"
#define TICKET_PORT TICKET_PREFIX "PORT"
#define TICKET_SECRET TICKET_PREFIX "SECRET"
#define TICKET_TIMEOUT TICKET_PREFIX "TIMEOUT_MS"
#define TICKET_JOIN TICKET_PREFIX "JOIN_MS"
#define TICKET_FOLDER TICKET_PREFIX "FOLDER"
#define TICKET_PROBE_PORTS TICKET_PREFIX "PROBE_PORTS"
#define TICKET_PROFILE TICKET_PREFIX "PROFILE"
#define TICKET_FLAGS TICKET_PREFIX "FLAGS"

enum { DEFAULT_TIMEOUT_MS = 2000, DEFAULT_JOIN_MS = 15000 };

/* In milliseconds. Their sum stays below the 600 s that srun allows a launch. */
struct deadlines {
    uint32_t join;  /* from the first node's arrival to the last one's */
    uint32_t probe; /* for a probe to pass */
    uint32_t reply; /* for any one answer of the other side */
};

/* Either argument may be 0 for its default. */
struct deadlines deadlines_from(uint32_t timeout_ms, uint32_t join_ms);

/* The longest that the probes' phase, and an agent as a whole, can take. */
uint32_t deadlines_proving(const struct deadlines *deadlines);
uint32_t deadlines_total(const struct deadlines *deadlines);

bool ticket_is_present(const struct environment *environment);
struct deadlines ticket_deadlines(const struct environment *environment);
bool ticket_has_flag(const struct environment *environment, const char *flag);
void ticket_remove(const struct environment *environment);
