#include "core/config/keys.h"

#include "core/util/string.h"

#define LIST_SEPARATORS ", \t\"'"

const struct key site_keys[] = {
    [KEY_ENABLED] = {"enabled", "yes", {"yes", "no"}, .site_wide = true},
    [KEY_CONFIG] = {"config", "", .site_wide = true},
    [KEY_DEFAULT] = {"default", "off", {"off", "observe", "repair", "on", "strict"}},
    [KEY_BIND] = {"bind", "none", {"none", "auto"}},
    [KEY_TELL] = {"tell", "faults", {"faults", "all", "nothing"}},
    [KEY_LOG] = {"log", "yes", {"yes", "no", "findings", "all"}},
    [KEY_PREFER] = {"prefer", ""},
    [KEY_NEVER] = {"never", ""},
    [KEY_PORTS] = {"ports", ""},
    [KEY_TIMEOUT] = {"timeout", "2"},
    [KEY_JOIN_TIMEOUT] = {"join_timeout", "15"},
    [KEY_WATCH] = {"watch", "0"},
    [KEY_PROFILE] = {"profile", ""},
    [KEY_MPIRUN] = {"mpirun", "no", {"no", "yes"}},
};

static bool take_nets(struct net_list *list, const char *value, struct error *error)
{
    list->count = 0;
    for (char item[2 * MAX_NET_LENGTH]; list_next(&value, LIST_SEPARATORS, item, sizeof item);)
        if (!net_list_add(list, item, MAX_NET_LENGTH - 1, error))
            return false;
    return true;
}

static bool take_profiles(struct options *options, const char *value, struct error *error)
{
    options->profile_count = 0;
    options->hccl = false;
    for (char name[MAX_PROFILE_NAME + 1]; list_next(&value, LIST_SEPARATORS, name, sizeof name);)
        if (!options_add_profile(options, name, error))
            return false;
    return true;
}

/* `choice` is the value's index among the key's choices. The error continues a sentence after the key. */
static bool take_value(struct site *site, enum key_id key, const char *value, size_t choice, struct error *error)
{
    struct options *options = &site->options;

    switch (key) {
    case KEY_ENABLED:
        site->disabled = choice == 1;
        return true;
    case KEY_CONFIG:
        return *value == '/' || FAIL(error, "takes a full path, not '%.60s'", value);
    case KEY_DEFAULT:
        options->mode = (enum mode)choice;
        return true;
    case KEY_BIND:
        site->binds = choice == 1;
        return true;
    case KEY_MPIRUN:
        options->covers_mpirun = choice == 1;
        return true;
    case KEY_TELL:
        options->verbosity = (enum verbosity)choice;
        return true;
    case KEY_LOG:
        options->unlogged = choice == 1;
        options->logs_all = choice == 3;
        return true;
    case KEY_PREFER:
    case KEY_NEVER:
        return take_nets(key == KEY_PREFER ? &options->preferred : &options->forbidden, value, error);
    case KEY_PORTS:
        options->ports = (struct port_range){0};
        return !*value || (port_range_parse(value, &options->ports) && options->ports.low >= FIRST_USER_PORT) ||
               FAIL(error, "takes a range within %d-65535, such as 60001-63000, not '%.60s'", FIRST_USER_PORT, value);
    case KEY_TIMEOUT:
        return parse_seconds(value, LONGEST_TIMEOUT_MS, &options->timeout_ms, error);
    case KEY_WATCH:
        return parse_stall(value, &options->watch_ms, error);
    case KEY_JOIN_TIMEOUT:
        return parse_seconds(value, LONGEST_JOIN_MS, &options->join_ms, error);
    default:
        return take_profiles(options, value, error);
    }
}

static bool pick_choice(const struct key *key, const char *value, size_t *choice, struct error *error)
{
    char what[64] = "";
    size_t count = 0;

    while (count < COUNT_OF(key->choices) && key->choices[count])
        count++;
    string_append(what, sizeof what, "value of %s", key->name);
    return count == 0 || pick_name(what, value, key->choices, count, choice, error);
}

static bool take_severity(struct options *options, const struct entry *entry, struct error *error)
{
    const char *names[FINDING_KINDS];
    size_t kind = 0, choice = 0;

    for (size_t i = 0; i < FINDING_KINDS; i++)
        names[i] = finding_name((enum finding_kind)i);
    if (!pick_name("finding", entry->key, names, FINDING_KINDS, &kind, error) ||
        !pick_choice(&(struct key){names[kind], .choices = {"info", "note", "warning", "error", "ignore"}},
                     entry->value, &choice, error))
        return false;
    options->ignored[kind] = choice > SEVERITY_ERROR;
    options->severities[kind].is_set = !options->ignored[kind];
    options->severities[kind].to = (enum severity)SMALLER(choice, SEVERITY_ERROR);
    return true;
}

bool site_take(struct site *site, const struct entry *entry, struct error *error)
{
    const char *names[COUNT_OF(site_keys)];
    size_t index = 0, choice = 0;

    if (!entry || entry->section == SECTION_SEVERITY)
        return !entry || take_severity(&site->options, entry, error);
    for (size_t i = 0; i < COUNT_OF(site_keys); i++)
        names[i] = site_keys[i].name;
    if (!pick_name("key", entry->key, names, COUNT_OF(names), &index, error))
        return false;

    const struct key *key = &site_keys[index];
    if (key->site_wide && entry->section == SECTION_PARTITION)
        return FAIL(error, "%s applies to the whole site: put it before the first section", key->name);
    if (!pick_choice(key, entry->value, &choice, error))
        return false;
    return take_value(site, (enum key_id)index, entry->value, choice, error) ||
           FAIL(error, "%s %s", key->name, error->text);
}
