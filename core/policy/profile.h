/* Named sets of variables: a site's sections, or a user's own files. */
#pragma once

#include "core/policy/entries.h"

enum { MAX_PROFILE_TEXT = 4096, MAX_PROFILE_VARIABLES = 48, MAX_TRAIT_LENGTH = 128 };

/* What a measured profile's gain depends on. */
enum trait { TRAIT_GPU, TRAIT_CPU, TRAIT_NETWORK, TRAIT_NCCL, TRAITS };

/* All the profiles of a step, merged. It is flat, like the options. */
struct profile {
    char names[256];
    char variables[MAX_PROFILE_TEXT];           /* "NAME=value", each ended by a newline; of two the later wins */
    char measured_on[TRAITS][MAX_TRAIT_LENGTH]; /* "" where nothing is recorded */
};

const char *trait_name(enum trait trait);

/* Takes an entry of a [profile] or [measured] section. */
bool profile_take(struct profile *profile, const struct entry *entry, struct error *error);

/* A name with a slash is a file. Any other is a section in `site`, or for a job first a file in the user's folder. */
bool profile_add_of_site(struct profile *profile, const char *name, const struct entries *const *site, size_t count,
                         struct error *error);
bool profile_add_of_job(struct profile *profile, const char *name, const struct entries *const *site, size_t count,
                        struct error *error);

/* Where the user's profile of that name lies, or would. */
bool profile_path(const char *name, char *path, size_t size);
