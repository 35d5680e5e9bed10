/* What an NCCL rank needs around its communicator. */
#pragma once

#include "lib/library.h"

struct meeting {
    commtune_courier courier;
    int device; /* -1 for the planned one */
};

/* meeting.c. A task with several GPUs forks into one rank for each, and the first waits for the others when it leaves.
 */
struct meeting join_meeting(uint32_t gpus_a_task);
void leave_meeting(void);

/* nccl_log.c. NCCL has no call that names its transports, so they are read from its log. */
void capture_nccl_log(void);
void report_transports(void);
