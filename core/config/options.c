#include "core/config/options.h"

#include "core/util/net/address.h"
#include "core/util/string.h"

#include <net/if.h>
#include <string.h>

static bool take_verbose(struct options *options, const char *value, struct error *error)
{
    (void)value, (void)error;
    options->verbose = true;
    return true;
}

static bool take_torch(struct options *options, const char *value, struct error *error)
{
    (void)value, (void)error;
    options->torch = true;
    return true;
}

static bool take_choice(const char *word, const char *value, const char *no, const char *yes, bool *chosen,
                        struct error *error)
{
    *chosen = streq(value, yes);
    return *chosen || streq(value, no) || FAIL(error, "%s= takes %s or %s, not '%.60s'", word, no, yes, value);
}

static bool take_bind(struct options *options, const char *value, struct error *error)
{
    return take_choice("bind", value, "auto", "none", &options->bind_none, error);
}

static bool take_gpus(struct options *options, const char *value, struct error *error)
{
    return take_choice("gpus", value, "all", "own", &options->own_gpus, error);
}

static bool take_nics(struct options *options, const char *value, struct error *error)
{
    return take_choice("nics", value, "all", "own", &options->own_nics, error);
}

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

static bool take_profile(struct options *options, const char *value, struct error *error)
{
    return options_add_profile(options, value, error) || FAIL(error, "profile= %s", error->text);
}

static bool take_ignore(struct options *options, const char *value, struct error *error)
{
    enum finding_kind kind = 0;

    if (finding_from_name(value, &kind)) {
        options->ignored[kind] = true;
        return true;
    }
    error_set(error, "ignore= takes a finding's name, not '%.60s'. The names are:", value);
    for (kind = 0; kind < FINDING_KINDS; kind++)
        string_append(error->text, sizeof error->text, "%s %s", kind ? "," : "", finding_name(kind));
    return false;
}

static bool take_net(struct options *options, const char *value, struct error *error)
{
    return net_list_add(&options->nets, value, IF_NAMESIZE - 1, error) || FAIL(error, "net= %s", error->text);
}

static bool take_timeout(struct options *options, const char *value, struct error *error)
{
    return parse_seconds(value, LONGEST_TIMEOUT_MS, &options->timeout_ms, error) ||
           FAIL(error, "timeout= %s", error->text);
}

static bool take_report(struct options *options, const char *value, struct error *error)
{
    return (*value && string_copy(options->report, sizeof options->report, value)) ||
           FAIL(error, "report= takes a file name of 1 to %d characters", MAX_REPORT_PATH - 1);
}

static const struct word {
    const char *name;
    const char *value; /* how the list of choices shows it; NULL for a word that takes none */
    bool (*take)(struct options *options, const char *value, struct error *error);
} known_words[] = {
    {"verbose", NULL, take_verbose},   {"torch", NULL, take_torch},          {"ignore", "FINDING", take_ignore},
    {"net", "NAME|CIDR", take_net},    {"timeout", "SECONDS", take_timeout}, {"report", "FILE", take_report},
    {"bind", "auto|none", take_bind},  {"gpus", "all|own", take_gpus},       {"nics", "all|own", take_nics},
    {"profile", "NAME", take_profile},
};

static bool refuse_word(const char *word, struct error *error)
{
    error_set(error, "unknown word '%.60s'. The words are: on, strict, repair, observe, off", word);
    for (const struct word *known = known_words; known < known_words + COUNT_OF(known_words); known++)
        string_append(error->text, sizeof error->text, ", %s%s%s", known->name, known->value ? "=" : "",
                      known->value ? known->value : "");
    return false;
}

static bool take_word(struct options *options, const char *word, struct error *error)
{
    for (enum mode mode = 0; mode <= MODE_STRICT; mode++) {
        if (streq(word, mode_name(mode))) {
            options->mode = mode;
            return true;
        }
    }
    for (const struct word *known = known_words; known < known_words + COUNT_OF(known_words); known++) {
        if (!starts_with(word, known->name))
            continue;
        const char *rest = word + strlen(known->name);
        if (*rest == '\0' || (*rest == '=' && known->value))
            return known->take(options, rest + (*rest == '='), error);
    }
    return refuse_word(word, error);
}

bool options_parse(struct options *options, const char *words, struct error *error)
{
    char word[MAX_OPTIONS_LENGTH + 1];
    bool has_nets = false;

    if (is_empty(words))
        words = "on";
    if (strlen(words) > MAX_OPTIONS_LENGTH)
        return FAIL(error, "the words are longer than the limit of %d characters", MAX_OPTIONS_LENGTH);
    if (options->mode == MODE_OFF)
        options->mode = MODE_ON;
    while (list_next(&words, ",", word, sizeof word)) {
        const char *trimmed = trim(word);

        /* These words' networks replace those of an earlier layer. */
        if (starts_with(trimmed, "net=") && !has_nets) {
            options->nets.count = 0;
            has_nets = true;
        }
        if (!take_word(options, trimmed, error))
            return false;
    }
    return true;
}
