/* The checks of hosts and settings. Each reports only what matters to this step. To add one, list it in checks.c. */
#pragma once

#include "core/plan/planner.h"

void check_program(struct planner *planner);
void check_transports(struct planner *planner);
void check_forwarding(struct planner *planner);
void check_limits(struct planner *planner);
void check_shared_memory(struct planner *planner);
void check_gpu_stack(struct planner *planner);
void check_versions(struct planner *planner);
void check_copied_settings(struct planner *planner);
void check_comm_id(struct planner *planner);
void check_spelling(struct planner *planner);
void check_characters(struct planner *planner); /* after all others that judge a setting */

uint64_t world_size(const struct step *step);
