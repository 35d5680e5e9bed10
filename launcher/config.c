/* comm-tune config */
#include "core/util/message.h"
#include "launcher/commands.h"

#include "core/runtime/json.h"
#include "core/runtime/text.h"
#include "launcher/site.h"

#include <ctype.h>
#include <string.h>

static struct arena arena;
static struct {
    const char *partition;
    bool json;
} choices;

/* What a value does, where its name could mislead. A NULL value stands for any that is not empty. */
static const struct {
    const char *key, *value, *meaning;
} meanings[] = {
    {"enabled", "yes", "the plugin acts on jobs that ask for it, and on others as `default` says"},
    {"enabled", "no", "the plugin and the launcher are off for every job; `comm-tune check` still works"},
    {"default", "off", "jobs that do not ask for comm-tune are left alone; those that ask still get it"},
    {"bind", "none", "jobs that do not ask keep Slurm's binding; those that ask are still bound"},
    {"bind", "auto", "also binds the GPU tasks of jobs that do not ask"},
    {"tell", "faults", "jobs that do not ask see faults and errors, but no advice"},
    {"tell", "nothing", "jobs that do not ask still see why they were stopped"},
    {"log", "yes", "the same as `findings`: a launch is logged only if it has a finding or needs a repair"},
    {"never", NULL, "a job that selects one of these in its own variables keeps it, with a warning"},
    {"ports", "", "SrunPortRange and the job's own port ranges are used"},
    {"timeout", NULL, "seconds for the network probes; it does not limit the job"},
};

static const char *in_lower_case(const char *text)
{
    char *copy = arena_copy(&arena, text);

    for (char *at = copy; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return copy;
}

/* A later entry replaces the row of an earlier one with the same key. */
static void add_row(json_t *rows, const char *prefix, const char *key, const char *value, const struct entry *entry)
{
    const char *source = entry ? arena_format(&arena, "%s:%zu", entry->source.file, entry->source.line) : "built in";
    json_t *row = json_pack("{so so}", "value", json_text(value), "source", json_text(source));

    for (size_t i = 0; i < COUNT_OF(meanings); i++)
        if (streq(key, meanings[i].key) && (meanings[i].value ? streq(value, meanings[i].value) : *value != '\0'))
            json_object_set_new(row, "meaning", json_text(meanings[i].meaning));
    json_object_set_new(rows, printable(&arena, arena_format(&arena, "%s%s", prefix, key)), row);
}

static void add_entry(json_t *rows, const struct entry *entry)
{
    const char *prefix = in_lower_case(
        arena_format(&arena, "%s.%s%s", section_names[entry->section], entry->owner, *entry->owner ? "." : ""));
    const char *key = in_lower_case(entry->key);
    bool is_keyword = entry->section == SECTION_SEVERITY;
    struct profile profile = {0};
    struct error ignored;

    for (size_t i = 0; entry->section == SECTION_PARTITION && i < SITE_KEYS; i++)
        is_keyword |= streq(key, site_keys[i].name) && *site_keys[i].choices;
    if (entry->section == SECTION_PROFILE && profile_take(&profile, entry, &ignored))
        key = arena_format(&arena, "%.*s", (int)strcspn(profile.variables, "="), profile.variables);
    add_row(rows, prefix, key, is_keyword ? in_lower_case(entry->value) : entry->value, entry);
}

static const char *as_table(json_t *rows)
{
    struct text table = text_new(&arena);
    const char *key = NULL;
    json_t *row = NULL;
    int key_width = 0, value_width = 0;

    json_object_foreach (rows, key, row) {
        key_width = LARGER(key_width, (int)strlen(key));
        value_width = LARGER(value_width, (int)strlen(json_get_text(&arena, row, "value", "")));
    }
    json_object_foreach (rows, key, row) {
        text_add(&table, "%-*s = %-*s  # %s\n", key_width, key, SMALLER(value_width, 32),
                 printable(&arena, json_get_text(&arena, row, "value", "")),
                 printable(&arena, json_get_text(&arena, row, "source", "")));
        if (json_object_get(row, "meaning"))
            text_add(&table, "%*s # %s\n", key_width, "", json_get_text(&arena, row, "meaning", ""));
    }
    json_decref(rows);
    return table.string;
}

/* The plugin's arguments are meant to override the file, but within one source it is probably a mistake. */
static void warn_of_repeated_keys(const struct entries *entries)
{
    for (size_t i = 0; i < entries->count; i++) {
        const struct entry *entry = &entries->items[i];
        const struct entry *earlier =
            entries_find(&(struct entries){entries->items, i}, entry->section, entry->owner, entry->key);

        if (earlier && streq(earlier->source.file, entry->source.file))
            say("warning", "%s:%zu: %s is repeated, so its value on line %zu has no effect", entry->source.file,
                entry->source.line, entry->key, earlier->source.line);
    }
}

static int run_config(char **operands)
{
    static struct policy policy;

    load_site_policy(&policy, *operands);
    if (policy.broken)
        return exit_error(EXIT_FAILED, "%s", policy.cause.text);
    warn_of_repeated_keys(&policy.entries);

    json_t *rows = json_object();
    for (const struct key *key = site_keys; key < site_keys + SITE_KEYS; key++) {
        const struct entry *entry = policy_find(&policy, SECTION_SITE, choices.partition, key->name);
        const char *value = key == &site_keys[KEY_CONFIG] ? policy.path : entry ? entry->value : key->built_in;

        add_row(rows, "", key->name, *key->choices ? in_lower_case(value) : value, entry);
    }
    for (size_t i = 0; i < policy.entries.count; i++) {
        const struct entry *entry = &policy.entries.items[i];

        if (entry->section != SECTION_SITE && (entry->section != SECTION_PARTITION || !choices.partition))
            add_entry(rows, entry);
    }
    return print_result(choices.json ? json_pretty(&arena, rows) : as_table(rows));
}

static const struct command_option options[] = {
    {"partition", 'p', "NAME", "show the values that apply in this partition", .text = &choices.partition},
    {"json", 0, NULL, "print JSON", .flag = &choices.json},
    {"check", 0, NULL, "has no effect: the policy is always checked"},
    {0},
};

const struct subcommand config_command = {
    .name = "config",
    .usage = "config [OPTION]... [FILE]",
    .summary = "Show each value of the site's policy with its source, or check FILE before it is installed.",
    .options = options,
    .max_operands = 1,
    .run = run_config,
};
