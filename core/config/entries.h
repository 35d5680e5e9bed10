/*
 * The syntax of comm-tune.conf, of profile files and of the plugin's arguments. Like all of policy/, it runs inside
 * srun, so it needs libc alone and never ends the process.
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
    struct kept_text *texts; /* what the items point into */
};

/* Each adds to the list. Lines before any header belong to the section `first`. */
bool entries_read_file(struct entries *entries, const char *path, enum section first, struct error *error);
bool entries_read_text(struct entries *entries, const char *bytes, size_t size, const char *file, enum section first,
                       struct error *error);

/* "KEY=VALUE", "severity.KEY=VALUE" or "partition.NAME.KEY=VALUE", and so on. */
bool entries_read_argument(struct entries *entries, const char *argument, struct place_in_file source,
                           struct error *error);

void entries_free(struct entries *entries);

const char *section_name(enum section section);

/* Puts the file and line in front of an error. Yields false. */
bool blame_line(struct place_in_file source, struct error *error);

/* Finds `word` among `words`, in any letter case. Otherwise the error names the nearest. */
bool pick_word(const char *what, const char *word, const char *const *words, size_t count, size_t *picked,
               struct error *error);
