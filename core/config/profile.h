/* Named sets of variables: a site's sections, or a user's own files. */
#pragma once

#include "core/config/entries.h"
#include "core/model/options.h"

/* Takes an entry of a [profile] or [measured] section. */
bool profile_take(struct profile *profile, const struct entry *entry, struct error *error);

/* A name with a slash is a file. Any other is a section in `site`, or for a job first a file in the user's folder. */
bool profile_add_of_site(struct profile *profile, const char *name, const struct entries *site, struct error *error);
bool profile_add_of_job(struct profile *profile, const char *name, const struct entries *site, struct error *error);

/* The path of the user's profile of that name, whether or not it exists. */
bool profile_path(const char *name, char *path, size_t size);
