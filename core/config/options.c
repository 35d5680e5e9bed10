#include "core/config/options.h"

#include "core/util/string.h"

#include <net/if.h>
#include <string.h>

bool options_add_profile(struct options *options, const char *name, struct error *error)
{
    if (!*name || strlen(name) >= MAX_PROFILE_NAME)
        return FAIL(error, "takes a name or a file, of 1 to %d characters", MAX_PROFILE_NAME - 1);
    for (size_t i = 0; i < options->profile_count; i++)
        if (streq(options->profiles[i], name))
            return true;
    if (options->profile_count == MAX_PROFILES)
        return FAIL(error, "can name at most %d profiles", MAX_PROFILES);
    options->hccl |= same_word(name, "hccl");
    return string_copy(options->profiles[options->profile_count++], MAX_PROFILE_NAME, name);
}

static bool take_ignore(struct options *options, const char *value, struct error *error)
{
    enum finding_kind kind = 0;

    if (finding_from_name(value, &kind)) {
        options->ignored[kind] = true;
        return true;
    }
    error_set(error, "takes a finding's name, not '%.60s'. The names are:", value);
    for (kind = 0; kind < FINDING_KINDS; kind++)
        string_append(error->text, sizeof error->text, "%s %s", kind ? "," : "", finding_name(kind));
    return false;
}

static bool take_net(struct options *options, const char *value, struct error *error)
{
    return net_list_add(&options->nets, value, IF_NAMESIZE - 1, error);
}

static bool take_timeout(struct options *options, const char *value, struct error *error)
{
    return parse_seconds(value, LONGEST_TIMEOUT_MS, &options->timeout_ms, error);
}

bool parse_stall(const char *value, uint32_t *ms, struct error *error)
{
    *ms = 0;
    return streq(value, "0") || parse_seconds(value, LONGEST_STALL_MS, ms, error);
}

static bool take_watch(struct options *options, const char *value, struct error *error)
{
    options->sets_watch = true;
    options->watch_ms = DEFAULT_STALL_MS;
    return !*value || parse_stall(value, &options->watch_ms, error);
}

static bool take_kill(struct options *options, const char *value, struct error *error)
{
    return parse_stall(value, &options->kill_ms, error);
}

static bool take_path(char path[MAX_REPORT_PATH], const char *value, struct error *error)
{
    return (*value && string_copy(path, MAX_REPORT_PATH, value)) ||
           FAIL(error, "takes a file name of 1 to %d characters", MAX_REPORT_PATH - 1);
}

static bool take_report(struct options *options, const char *value, struct error *error)
{
    return take_path(options->report, value, error);
}

static bool take_capture(struct options *options, const char *value, struct error *error)
{
    return take_path(options->capture, value, error);
}

#define FLAG(member) .flag = offsetof(struct options, member)

static const struct option {
    const char *name;
    const char *value; /* as the list of options shows it; NULL if it takes none */
    /* Without this, the option sets the bool at `flag`: to true, or to whether the value is the second of "NO|YES". */
    bool (*take)(struct options *options, const char *value, struct error *error);
    size_t flag;
} known_options[] = {
    {"verbose", FLAG(verbose)},
    {"debug", FLAG(debug)},
    {"torch", FLAG(torch)},
    {"jax", FLAG(jax)},
    {"ignore", "FINDING", take_ignore},
    {"net", "NAME|CIDR", take_net},
    {"timeout", "SECONDS", take_timeout},
    {"watch", "SECONDS", take_watch},
    {"kill", "SECONDS", take_kill},
    {"report", "FILE", take_report},
    {"capture", "FILE", take_capture},
    {"bind", "auto|none", FLAG(bind_none)},
    {"gpus", "all|own", FLAG(own_gpus)},
    {"nics", "all|own", FLAG(own_nics)},
    {"scope", "step|job", FLAG(job_scope)},
    {"profile", "NAME", options_add_profile},
};

static bool take_flag(const struct option *option, const char *value, bool *flag, struct error *error)
{
    const char *bar = option->value ? strchr(option->value, '|') : NULL;

    *flag = !bar || streq(value, bar + 1);
    return *flag || (*value && list_has(option->value, "|", value)) ||
           FAIL(error, "takes %.*s or %s, not '%.60s'", (int)(bar - option->value), option->value, bar + 1, value);
}

static bool take_option(struct options *options, const char *text, struct error *error)
{
    const size_t length = strcspn(text, "=");
    const char *value = text + length + (text[length] == '=');

    for (enum mode mode = 0; mode <= MODE_STRICT; mode++) {
        if (streq(text, mode_name(mode))) {
            options->mode = mode;
            return true;
        }
    }
    for (const struct option *known = known_options; known < known_options + COUNT_OF(known_options); known++)
        if (strlen(known->name) == length && starts_with(text, known->name) && (known->value || !text[length]))
            return (known->take ? known->take(options, value, error)
                                : take_flag(known, value, (bool *)options + known->flag, error)) ||
                   FAIL(error, "%s= %s", known->name, error->text);
    return FAIL(error, "unknown option '%.60s'. The options are: " OPTIONS_IN_BRIEF, text);
}

bool options_parse(struct options *options, const char *list, struct error *error)
{
    char item[MAX_OPTIONS_LENGTH + 1];
    bool has_nets = false;

    if (is_empty(list))
        list = "on";
    if (strlen(list) > MAX_OPTIONS_LENGTH)
        return FAIL(error, "the options are longer than the limit of %d characters", MAX_OPTIONS_LENGTH);
    if (options->mode == MODE_OFF)
        options->mode = MODE_ON;
    while (list_next(&list, ",", item, sizeof item)) {
        const char *trimmed = trim(item);

        /* This list's networks replace those of an earlier layer. */
        if (starts_with(trimmed, "net=") && !has_nets) {
            options->nets.count = 0;
            has_nets = true;
        }
        if (!take_option(options, trimmed, error))
            return false;
    }
    return true;
}
