/*
 * The syntax of comm-tune.conf, of profile files and of the plugin's arguments. It runs inside srun, so it
 * uses only libc and never exits.
 */
#pragma once

#include "core/util/base.h"

enum { MAX_POLICY_FILE = 1024 * 1024, MAX_ENTRIES = 4096, MAX_ENTRY_VALUE = 1024 };

enum section { SECTION_SITE, SECTION_PARTITION, SECTION_SEVERITY, SECTION_PROFILE, SECTION_MEASURED, SECTIONS };

struct place_in_file {
    const char *file;
    size_t line; /* 0 where it is unknown */
};

struct entry {
    enum section section;
    const char *owner; /* the partition's or profile's name, else "" */
    const char *key, *value;
    struct place_in_file source;
};

struct entries {
    struct entry *items;
    size_t count;
    struct stored_text *texts; /* what the items point into */
};

/* Each adds to the list. Lines before any header belong to the section `first`. */
bool entries_read_file(struct entries *entries, const char *path, enum section first, struct error *error);
bool entries_add(struct entries *entries, const struct entry *entry, struct error *error); /* copies no text */

/* "KEY=VALUE", "severity.KEY=VALUE" or "partition.NAME.KEY=VALUE", and so on. */
bool entries_read_argument(struct entries *entries, const char *argument, struct place_in_file source,
                           struct error *error);

/* The last entry with this key, or NULL. */
const struct entry *entries_find(const struct entries *entries, enum section section, const char *owner,
                                 const char *key);
void entries_free(struct entries *entries);

extern const char *const section_names[SECTIONS];

/* Puts the file and line in front of an error. Returns false. */
bool add_file_and_line(struct place_in_file source, struct error *error);

/* Finds `name` among `names`, in any letter case. Otherwise the error names the nearest. */
bool pick_name(const char *what, const char *name, const char *const *names, size_t count, size_t *picked,
               struct error *error);
