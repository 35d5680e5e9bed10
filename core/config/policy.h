/* The site's policy: comm-tune.conf and the plugin's arguments, and their combination with a job's options. */
#pragma once

#include "core/config/keys.h"
#include "core/config/profile.h"

#include <limits.h>

struct policy {
    struct entries arguments;
    struct entries entries; /* the file's, and then the arguments; the last one wins */
    char path[PATH_MAX];    /* the file's; "" where there is none */
    bool broken;            /* then every job starts without checks or tuning */
    struct error cause;
};

/* Call it for each argument of the plugin, and then policy_load. `path` replaces the file that they lead to. */
void policy_add_argument(struct policy *policy, const char *argument, struct place_in_file source);
void policy_load(struct policy *policy, const char *path);
void policy_free(struct policy *policy);

/* The entry in force for a key of the site or a finding's severity, or NULL. `partition` may be NULL. */
const struct entry *policy_find(const struct policy *policy, enum section section, const char *partition,
                                const char *key);
bool policy_is_disabled(const struct policy *policy);

/* One source of a job's options, such as COMM_TUNE. */
struct layer {
    const char *source, *options;
};

struct job_config {
    struct options options;
    struct profile profile;
};

/*
 * The site's default applies where there are no layers. False where the job's own options or profiles are invalid.
 * The options are parsed under an invalid policy too, and the caller then leaves the job alone.
 */
bool policy_job_config(const struct policy *policy, const char *partition, const struct layer *layers, size_t count,
                       struct job_config *job_config, struct error *error);
