#include "core/config/profile.h"

#include "core/config/keys.h"
#include "core/util/string.h"

#include <ctype.h>
#include <limits.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char built_in[] = "hccl"; /* it has no variables of its own */

/* The traits, and then what is recorded only for people. */
static const char *const measured_keys[] = {"gpu", "cpu", "network", "nccl", "date", "nodes", "method", "result"};

/* Libraries' variables are in upper case, except for the parameter's name after an MCA prefix. */
static bool normalize_name(const char *key, char *name, size_t size, struct error *error)
{
    static const char *const reserved[] = {"SLURM", "_SLURM", "COMM_TUNE"};
    const char *mca = strcasestr(key, "_MCA_");
    const size_t capitals = mca ? (size_t)(mca - key) + strlen("_MCA_") : SIZE_MAX;
    bool valid = string_copy(name, size, key) && *name && !isdigit((unsigned char)*name);

    for (size_t i = 0; name[i]; i++) {
        valid &= isalnum((unsigned char)name[i]) || name[i] == '_';
        name[i] = (char)(i < capitals ? toupper((unsigned char)name[i]) : tolower((unsigned char)name[i]));
    }
    if (!valid)
        return FAIL(error, "'%.60s' is not a valid variable name", key);
    return !starts_with_any(name, reserved, COUNT_OF(reserved)) || FAIL(error, "a profile cannot set %s", name);
}

bool profile_take(struct profile *profile, const struct entry *entry, struct error *error)
{
    char name[128];
    size_t key = 0, count = 0;

    if (entry->section == SECTION_MEASURED) {
        if (!pick_name("key", entry->key, measured_keys, COUNT_OF(measured_keys), &key, error))
            return false;
        if (key < TRAITS)
            string_copy(profile->measured_on[key], MAX_TRAIT_LENGTH, entry->value);
        return true;
    }
    for (size_t i = 0; i < SITE_KEYS; i++)
        if (streq(entry->key, site_keys[i].name))
            return FAIL(error, "'%s' is a policy key, not a variable: move it above the first section", entry->key);
    if (!normalize_name(entry->key, name, sizeof name, error))
        return false;
    if (!*entry->value)
        return FAIL(error, "%s has no value", name);
    for (const char *at = profile->variables; (at = strchr(at, '\n')); at++)
        count++;
    return (count < MAX_PROFILE_VARIABLES &&
            string_append(profile->variables, sizeof profile->variables, "%s=%s\n", name, entry->value)) ||
           FAIL(error, "a step's profiles can hold at most %d variables, of %d characters in all",
                MAX_PROFILE_VARIABLES, MAX_PROFILE_TEXT - 1);
}

static bool is_of_profile(const struct entry *entry)
{
    return entry->section == SECTION_PROFILE || entry->section == SECTION_MEASURED;
}

static void add_name(struct profile *profile, const char *name)
{
    string_append(profile->names, sizeof profile->names, "%s%s", *profile->names ? "," : "", name);
}

static bool add_file(struct profile *profile, const char *name, const char *path, struct error *error)
{
    struct entries entries = {0};
    bool fine = entries_read_file(&entries, path, SECTION_PROFILE, error);

    for (size_t i = 0; fine && i < entries.count; i++) {
        const struct entry *entry = &entries.items[i];

        fine = is_of_profile(entry) ? profile_take(profile, entry, error)
                                    : FAIL(error, "a profile holds no [%s] section", section_names[entry->section]);
        fine = fine || add_file_and_line(entry->source, error);
    }
    entries_free(&entries);
    add_name(profile, name);
    return fine;
}

static const char *nearest_profile(const char *name, const struct entries *site)
{
    const char *nearest = built_in;

    for (const struct entry *entry = site->items; entry && entry < site->items + site->count; entry++)
        if (is_of_profile(entry) && edit_distance(name, entry->owner) < edit_distance(name, nearest))
            nearest = entry->owner;
    return nearest;
}

bool profile_add_of_site(struct profile *profile, const char *name, const struct entries *site, struct error *error)
{
    bool found = same_word(name, built_in);

    if (strchr(name, '/'))
        return add_file(profile, name, name, error);
    for (const struct entry *entry = site->items; entry && entry < site->items + site->count; entry++) {
        if (!is_of_profile(entry) || !same_word(entry->owner, name))
            continue;
        if (!profile_take(profile, entry, error))
            return add_file_and_line(entry->source, error);
        found = true;
    }
    add_name(profile, name);
    return found || FAIL(error, "'%.60s' is not a profile of the site; the nearest is '%.60s'", name,
                         nearest_profile(name, site));
}

bool profile_path(const char *name, char *path, size_t size)
{
    const char *config = getenv("XDG_CONFIG_HOME"), *home = getenv("HOME");
    const struct passwd *user = is_empty(home) ? getpwuid(getuid()) : NULL;

    *path = '\0';
    if (strchr(name, '/'))
        return string_copy(path, size, name);
    if (!is_empty(config))
        return string_append(path, size, "%s/comm-tune/profiles/%s.conf", config, name);
    return (user || !is_empty(home)) &&
           string_append(path, size, "%s/.config/comm-tune/profiles/%s.conf", user ? user->pw_dir : home, name);
}

bool profile_add_of_job(struct profile *profile, const char *name, const struct entries *site, struct error *error)
{
    char path[PATH_MAX];

    if (profile_path(name, path, sizeof path) && (strchr(name, '/') || access(path, F_OK) == 0))
        return add_file(profile, name, path, error);
    return profile_add_of_site(profile, name, site, error) ||
           FAIL(error, "profile=%.60s: there is no file %.400s, and %.600s", name, path, error->text);
}
