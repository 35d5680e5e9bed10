/* The checks of hosts and settings. Each speaks only where it matters to this step. To add one, list it in checks.c. */
#pragma once

#include "core/decide/decision.h"

void check_program(struct decision *decision);
void check_limits(struct decision *decision);
void check_shared_memory(struct decision *decision);
void check_gpu_stack(struct decision *decision);
void check_versions(struct decision *decision);
void check_copied_settings(struct decision *decision);
void check_comm_id(struct decision *decision);
void check_spelling(struct decision *decision);

uint64_t world_size(const struct step *step);
