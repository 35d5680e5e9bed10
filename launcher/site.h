/* The site's policy as the plugin would see it, for commands that run without the plugin. */
#pragma once

#include "core/config/policy.h"
#include "core/runtime/arena.h"

/* Reads the plugin's arguments from plugstack.conf, and then the file: `path`, or else the one in force. */
void load_site_policy(struct policy *policy, const char *path);

/* The partition that srun's options lead to, or NULL. It asks Slurm only where the policy has partitions. */
const char *find_partition(struct arena *arena, const struct policy *policy, char *const *options, size_t count);
