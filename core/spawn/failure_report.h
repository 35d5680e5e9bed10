/*
 * How a node without a working agent tells the coordinator, so that the other nodes need not wait for it. The task
 * that sends it has only libc, so it shows a token in place of a tag. The token allows nothing else.
 */
#pragma once

#include "core/spawn/request.h"

#define FAILURE_REPORT_MAGIC "commfail"

enum { FAILURE_TOKEN_LENGTH = 32 };

struct failure_report_header {
    char magic[sizeof FAILURE_REPORT_MAGIC - 1];
    char token[FAILURE_TOKEN_LENGTH];
};

/* Its numbers are in network byte order. The layout is the same in every release that has it. */
struct failure_report {
    uint32_t first_rank, tasks, world_size, job_id, step_id;
    char node[256], cause[512];
};

/* Returns once the coordinator has confirmed it, or after a short time. */
void failure_report_send(const struct environment *job, const struct agent_request *request, const char *cause);
