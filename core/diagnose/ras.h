/* NCCL's RAS, which knows how many collectives each rank has launched. A query can crash a healthy job. */
#pragma once

#include "core/diagnose/samples.h"

enum { RAS_PORT = 28028, MAX_RAS_REPLY = 32 * 1024 * 1024 };

/* The ranks that are behind in both of two replies, with counts that did not move in between. */
struct ras_sample compare_ras_replies(struct arena *arena, const char *earlier, const char *later);

/* sample/ras_query.c. It asks the server twice at most, and blocks for a few seconds at most. */
struct ras_sample query_ras(struct arena *arena, struct address host, uint16_t port);

/* The port on which a process's NCCL would listen. */
uint16_t find_ras_port(uint32_t pid);
