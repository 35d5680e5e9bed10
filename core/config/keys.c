#include "core/config/keys.h"

#include "core/util/string.h"

#include <string.h>

#define TAKER(name)                                                                                        \
    static bool name(__attribute__((unused)) struct site *site, __attribute__((unused)) const char *value, \
                     __attribute__((unused)) size_t choice, __attribute__((unused)) struct error *error)

#define LIST_SEPARATORS ", \t\"'"

TAKER(take_enabled)
{
    site->disabled = choice == 1;
    return true;
}

TAKER(take_config)
{
    return *value == '/' || FAIL(error, "takes a full path, not '%.60s'", value);
}

TAKER(take_default)
{
    site->options.mode = (enum mode)choice;
    return true;
}

TAKER(take_bind)
{
    site->binds = choice == 1;
    return true;
}

TAKER(take_tell)
{
    site->options.verbosity = (enum verbosity)choice;
    return true;
}

TAKER(take_log)
{
    site->options.unlogged = choice == 1;
    return true;
}

static bool take_nets(struct net_list *list, const char *value, struct error *error)
{
    char item[2 * MAX_NET_LENGTH];

    list->count = 0;
    while (list_next(&value, LIST_SEPARATORS, item, sizeof item))
        if (!net_list_add(list, item, MAX_NET_LENGTH - 1, error))
            return false;
    return true;
}

TAKER(take_prefer)
{
    return take_nets(&site->options.preferred, value, error);
}

TAKER(take_never)
{
    return take_nets(&site->options.forbidden, value, error);
}

TAKER(take_ports)
{
    enum { FIRST_USER_PORT = 1024 };

    site->options.ports = (struct port_range){0};
    return !*value || (port_range_parse(value, &site->options.ports) && site->options.ports.low >= FIRST_USER_PORT) ||
           FAIL(error, "takes a range within %d-65535, such as 60001-63000, not '%.60s'", FIRST_USER_PORT, value);
}

TAKER(take_timeout)
{
    return parse_seconds(value, LONGEST_TIMEOUT_MS, &site->options.timeout_ms, error);
}

TAKER(take_join_timeout)
{
    return parse_seconds(value, LONGEST_JOIN_MS, &site->options.join_ms, error);
}

TAKER(take_profile)
{
    char name[MAX_PROFILE_NAME + 1];

    site->options.profile_count = 0;
    site->options.hccl = false;
    while (list_next(&value, LIST_SEPARATORS, name, sizeof name))
        if (!options_add_profile(&site->options, name, error))
            return false;
    return true;
}

const struct key site_keys[] = {
    {"enabled", "yes", "yes,no", true, take_enabled},
    {"config", "", NULL, true, take_config},
    {"default", "off", "off,observe,repair,on,strict", false, take_default},
    {"bind", "none", "none,auto", false, take_bind},
    {"tell", "faults", "faults,all,nothing", false, take_tell},
    {"log", "yes", "yes,no", false, take_log},
    {"prefer", "", NULL, false, take_prefer},
    {"never", "", NULL, false, take_never},
    {"ports", "", NULL, false, take_ports},
    {"timeout", "2", NULL, false, take_timeout},
    {"join_timeout", "15", NULL, false, take_join_timeout},
    {"profile", "", NULL, false, take_profile},
};

const size_t site_key_count = COUNT_OF(site_keys);

static bool pick_choice(const char *key, const char *choices, const char *value, size_t *choice, struct error *error)
{
    enum { MOST_CHOICES = 8 };
    char what[64] = "", texts[MOST_CHOICES][16];
    const char *words[MOST_CHOICES];
    size_t count = 0;

    for (; count < MOST_CHOICES && list_next(&choices, ",", texts[count], sizeof texts[0]); count++)
        words[count] = texts[count];
    string_append(what, sizeof what, "value of %s", key);
    return pick_word(what, value, words, count, choice, error);
}

static bool take_severity(struct options *options, const struct entry *entry, struct error *error)
{
    const char *names[FINDING_KINDS];
    size_t kind = 0, choice = 0;

    for (size_t i = 0; i < FINDING_KINDS; i++)
        names[i] = finding_name((enum finding_kind)i);
    if (!pick_word("finding", entry->key, names, FINDING_KINDS, &kind, error) ||
        !pick_choice(names[kind], "info,note,warning,error,ignore", entry->value, &choice, error))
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

    if (entry->section == SECTION_SEVERITY)
        return take_severity(&site->options, entry, error);
    for (size_t i = 0; i < COUNT_OF(site_keys); i++)
        names[i] = site_keys[i].name;
    if (!pick_word("key", entry->key, names, COUNT_OF(names), &index, error))
        return false;

    const struct key *key = &site_keys[index];
    if (key->site_wide && entry->section == SECTION_PARTITION)
        return FAIL(error, "%s holds for the whole site: put it before the first section", key->name);
    if (key->choices && !pick_choice(key->name, key->choices, entry->value, &choice, error))
        return false;
    return key->take(site, entry->value, choice, error) || FAIL(error, "%s %s", key->name, error->text);
}
