/* The fifth stage: each task's CPUs, GPUs and NICs on one node. It is pure, and needs libc alone. */
#pragma once

#include "core/model/node/binding.h"

/* Returns a seat for each task, for the caller to free. NULL where the request has no CPU or too many tasks. */
struct task_binding *place(const struct place_request *request);

/* The parts of `place`. A task's home is where it would like its CPUs to be. */
bool deal_cpus(const struct place_request *request, const struct locality *homes, struct task_binding *bindings);
bool deal_nics(const struct place_request *request, struct task_binding *bindings);
