/*
 * Under scope=job, a step's coordinator sends its nodes to the job's coordinator, and gets all the job's nodes back.
 * The job's coordinator closes the connection without a reply where its results no longer hold.
 */
#pragma once

#include "core/model/step.h"
#include "core/runtime/arena.h"
#include "core/spawn/request.h"
#include "core/util/os/process.h"

/* What the job's coordinator is started with, beside the listening socket. */
struct job_request {
    struct request_header header;
    struct coordinator_request first_step;
    uint32_t job_id, node_count;
};

enum { JOB_LISTEN_FD = CHILD_TASK_ROOT_FD };

const char *job_nodes_to_text(struct arena *arena, const struct job_nodes *nodes);
bool job_nodes_from_text(struct arena *arena, const char *text, size_t size, struct job_nodes *nodes);

bool job_nodes_send(int fd, const char *text, int64_t deadline);
bool job_nodes_receive(struct arena *arena, int fd, struct job_nodes *nodes, int64_t deadline);
