#include "core/config/policy.h"

#include "core/util/string.h"

#include <stdlib.h>
#include <unistd.h>

#define FILE_NAME "comm-tune.conf"

void policy_add_argument(struct policy *policy, const char *argument, struct place_in_file source)
{
    if (!policy->broken)
        policy->broken = !entries_read_argument(&policy->arguments, argument, source, &policy->cause);
}

const struct entry *policy_find(const struct policy *policy, enum section section, const char *partition,
                                const char *key)
{
    const struct entry *entry = partition ? entries_find(&policy->entries, SECTION_PARTITION, partition, key) : NULL;

    return entry ? entry : entries_find(&policy->entries, section, "", key);
}

/* Beside slurm.conf. A configless node's copy of that is in a cache, so the usual folder is tried too. */
static void find_usual_file(char *path, size_t size)
{
    const char *conf = getenv("SLURM_CONF");

    if (conf && string_append(path, size, "%.*s" FILE_NAME, (int)(path_name(conf) - conf), conf) &&
        access(path, F_OK) == 0)
        return;
    string_copy(path, size, "/etc/slurm/" FILE_NAME);
    if (access(path, F_OK) != 0)
        *path = '\0';
}

static bool add_site_profiles(const struct policy *policy, const struct options *options, size_t count,
                              struct profile *profile, struct error *error)
{

    for (size_t i = 0; i < count; i++)
        if (!profile_add_of_site(profile, options->profiles[i], &policy->entries, error))
            return false;
    return true;
}

/* Every partition's values are checked at every launch, so that a mistake shows at once and everywhere alike. */
static bool check(const struct policy *policy, size_t in_file, struct error *error)
{
    const struct entries *entries = &policy->entries;
    struct site site = {0};
    struct profile profile;

    for (const struct entry *entry = entries->items; entry && entry < entries->items + entries->count; entry++) {
        bool fine = true;

        profile.names[0] = profile.variables[0] = '\0';
        if (entry->section == SECTION_PROFILE || entry->section == SECTION_MEASURED)
            fine = profile_take(&profile, entry, error);
        else if (entry < entries->items + in_file && same_word(entry->key, "config"))
            fine = FAIL(error, "config belongs on the plugin's line in plugstack.conf");
        else if ((fine = site_take(&site, entry, error)) && same_word(entry->key, "profile"))
            fine = add_site_profiles(policy, &site.options, site.options.profile_count, &profile, error);
        if (!fine)
            return add_file_and_line(entry->source, error);
    }
    return true;
}

void policy_load(struct policy *policy, const char *path)
{
    const struct entry *named = entries_find(&policy->arguments, SECTION_SITE, "", "config");
    struct error *cause = &policy->cause;

    if (path || named)
        string_copy(policy->path, sizeof policy->path, path ? path : named->value);
    else
        find_usual_file(policy->path, sizeof policy->path);
    policy->broken =
        policy->broken || (*policy->path && !entries_read_file(&policy->entries, policy->path, SECTION_SITE, cause));

    const size_t in_file = policy->entries.count;
    for (size_t i = 0; !policy->broken && i < policy->arguments.count; i++)
        policy->broken = !entries_add(&policy->entries, &policy->arguments.items[i], cause);
    policy->broken = policy->broken || !check(policy, in_file, cause);
}

void policy_free(struct policy *policy)
{
    entries_free(&policy->arguments);
    entries_free(&policy->entries);
}

static struct site policy_for_partition(const struct policy *policy, const char *partition)
{
    struct site site = {0};
    struct error ignored;

    for (size_t i = 0; i < SITE_KEYS; i++)
        site_take(&site, policy_find(policy, SECTION_SITE, partition, site_keys[i].name), &ignored);
    for (enum finding_kind kind = 0; kind < FINDING_KINDS; kind++)
        site_take(&site, policy_find(policy, SECTION_SEVERITY, NULL, finding_name(kind)), &ignored);
    return site;
}

bool policy_is_disabled(const struct policy *policy)
{
    return policy_for_partition(policy, NULL).disabled;
}

bool policy_job_config(const struct policy *policy, const char *partition, const struct layer *layers, size_t count,
                       struct job_config *job_config, struct error *error)
{

    const struct site site = policy_for_partition(policy, partition);
    struct options *options = &job_config->options;

    *job_config = (struct job_config){site.options};
    options->site_enabled = count == 0;
    options->bind_none = options->site_enabled && !site.binds;
    /* Watching needs the agents, and under `observe` they change nothing. */
    if (options->site_enabled && options->mode == MODE_OFF && options->watch_ms)
        options->mode = MODE_OBSERVE;
    /* Options without a mode mean `on`, but never loosen a strict site. */
    if (!options->site_enabled && options->mode != MODE_STRICT)
        options->mode = MODE_OFF;
    for (size_t i = 0; i < count; i++)
        if (!options_parse(options, layers[i].options, error))
            return FAIL(error, "%s: %s", layers[i].source, error->text);
    if (policy->broken || options->mode == MODE_OFF)
        return true;
    if (!add_site_profiles(policy, options, site.options.profile_count, &job_config->profile, error))
        return false;
    for (size_t i = site.options.profile_count; i < options->profile_count; i++)
        if (!profile_add_of_job(&job_config->profile, options->profiles[i], &policy->entries, error))
            return false;
    return true;
}
