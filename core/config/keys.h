/* The keys of a site's policy, and what each does. */
#pragma once

#include "core/config/entries.h"
#include "core/config/options.h"

/* The policy for one partition. */
struct site {
    bool disabled;
    bool binds;             /* also jobs that did not ask */
    struct options options; /* its mode is the default */
};

struct key {
    const char *name;
    const char *usual;   /* the value that holds where none is given */
    const char *choices; /* with commas between, where the value is one of a few words */
    bool site_wide;      /* no partition may have its own */
    /* `choice` is the value's place among the choices. */
    bool (*take)(struct site *site, const char *value, size_t choice, struct error *error);
};

extern const struct key site_keys[];
extern const size_t site_key_count;

/* For an entry of the site, of a partition or of the severities. */
bool site_take(struct site *site, const struct entry *entry, struct error *error);
