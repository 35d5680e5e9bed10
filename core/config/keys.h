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

enum key_id {
    KEY_ENABLED,
    KEY_CONFIG,
    KEY_DEFAULT,
    KEY_BIND,
    KEY_TELL,
    KEY_LOG,
    KEY_PREFER,
    KEY_NEVER,
    KEY_PORTS,
    KEY_TIMEOUT,
    KEY_JOIN_TIMEOUT,
    KEY_WATCH,
    KEY_PROFILE,
    KEY_MPIRUN,
    SITE_KEYS
};

struct key {
    const char *name, *built_in;
    const char *choices[5]; /* where the value is a keyword; in the order of its enum */
    bool site_wide;         /* no partition may have its own */
};

extern const struct key site_keys[SITE_KEYS];

/* For an entry of the site, of a partition or of the severities. NULL changes nothing. */
bool site_take(struct site *site, const struct entry *entry, struct error *error);
