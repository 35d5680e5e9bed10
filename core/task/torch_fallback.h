/* The variables of the `torch` option where there is no plan. A job relies on them, and they need no network. */
#pragma once

#include "core/task/task.h"

void set_torch_fallback(const struct task_setup *setup);
