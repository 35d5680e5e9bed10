/* Chooses each task's CPUs, GPUs and NICs on one node. It is a pure function, and needs only libc. */
#pragma once

#include "core/model/node/binding.h"

/* Returns a binding for each task, for the caller to free. NULL where the request has no CPU or too many tasks. */
struct task_binding *place(const struct place_request *request);

/* The parts of `place`. `preferred` says where each task's CPUs should be. Both are false without memory. */
bool assign_cpus(const struct place_request *request, const struct locality *preferred, struct task_binding *bindings);
bool assign_nics(const struct place_request *request, struct task_binding *bindings);
