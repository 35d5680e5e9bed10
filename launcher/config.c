/* comm-tune config */
#include "launcher/commands.h"

#include "core/runtime/json.h"
#include "core/runtime/text.h"
#include "core/util/message.h"
#include "core/util/string.h"
#include "launcher/site.h"

#include <ctype.h>
#include <getopt.h>
#include <string.h>

struct choices {
    const char *file, *partition;
    bool json, help;
};

/* The rows are collected as JSON, and the table is made from that. */
struct sheet {
    struct arena *arena;
    const struct policy *policy;
    json_t *rows;
};

static bool parse_choices(int argc, char **argv, struct choices *choices, struct error *error)
{
    static const struct option options[] = {
        {"check", no_argument, NULL, 'c'}, /* it always checks, and takes the word from those who expect to need it */
        {"partition", required_argument, NULL, 'p'},
        {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };

    for (int option = 0; (option = getopt_long(argc, argv, ":p:h", options, NULL)) != -1;) {
        if (option == '?' || option == ':')
            return refuse_option(argv, option, error);
        if (option == 'p')
            choices->partition = optarg;
        choices->json |= option == 'j';
        choices->help |= option == 'h';
    }
    choices->file = argv[optind];
    return argc - optind <= 1 || FAIL(error, "config takes one file, and not also '%.60s'", argv[optind + 1]);
}

static const char *in_lower_case(struct arena *arena, const char *text)
{
    char *copy = arena_copy(arena, text);

    for (char *at = copy; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return copy;
}

static void add_row(struct sheet *sheet, const char *key, const char *value, const struct entry *entry)
{
    const char *source =
        entry ? arena_format(sheet->arena, "%s:%zu", entry->source.file, entry->source.line) : "built in";

    json_object_set_new(sheet->rows, printable(sheet->arena, key),
                        json_pack("{so so}", "value", json_text(value), "source", json_text(source)));
}

static void add_key(struct sheet *sheet, const char *prefix, const struct key *key, const struct entry *entry)
{
    const char *value = entry ? entry->value : key->usual;

    if (streq(key->name, "config"))
        value = sheet->policy->path;
    add_row(sheet, arena_format(sheet->arena, "%s%s", prefix, key->name),
            key->choices ? in_lower_case(sheet->arena, value) : value, entry);
}

/* A later entry takes an earlier one's row, as it does its place. */
static void add_entries(struct sheet *sheet, const struct entries *entries, bool partitions)
{
    struct arena *arena = sheet->arena;

    for (size_t i = 0; i < entries->count; i++) {
        const struct entry *entry = &entries->items[i];
        const char *prefix = in_lower_case(arena, arena_format(arena, "%s.%s%s", section_name(entry->section),
                                                               entry->owner, *entry->owner ? "." : ""));
        const char *key = in_lower_case(arena, entry->key), *value = entry->value;
        struct profile profile = {0};
        struct error ignored;

        for (size_t k = 0; partitions && entry->section == SECTION_PARTITION && k < site_key_count; k++)
            if (same_word(entry->key, site_keys[k].name))
                add_key(sheet, prefix, &site_keys[k], entry);
        if (entry->section == SECTION_SITE || entry->section == SECTION_PARTITION)
            continue;
        if (entry->section == SECTION_SEVERITY)
            value = in_lower_case(arena, value);
        if (entry->section == SECTION_PROFILE && profile_take(&profile, entry, &ignored))
            key = arena_format(arena, "%.*s", (int)strcspn(profile.variables, "="), profile.variables);
        add_row(sheet, arena_format(arena, "%s%s", prefix, key), value, entry);
    }
}

static const char *as_table(struct arena *arena, json_t *rows)
{
    struct text table = text_new(arena);
    const char *key = NULL;
    json_t *row = NULL;
    int key_width = 0, value_width = 0;

    json_object_foreach (rows, key, row) {
        key_width = LARGER(key_width, (int)strlen(key));
        value_width = LARGER(value_width, (int)strlen(json_get_text(arena, row, "value", "")));
    }
    json_object_foreach (rows, key, row)
        text_add(&table, "%-*s = %-*s  # %s\n", key_width, key, SMALLER(value_width, 32),
                 printable(arena, json_get_text(arena, row, "value", "")),
                 printable(arena, json_get_text(arena, row, "source", "")));
    json_decref(rows);
    return table.string;
}

static int print_policy(struct arena *arena, const struct policy *policy, const struct choices *choices)
{
    struct sheet sheet = {arena, policy, json_object()};

    for (const struct key *key = site_keys; key < site_keys + site_key_count; key++)
        add_key(&sheet, "", key, policy_find(policy, SECTION_SITE, choices->partition, key->name));
    add_entries(&sheet, &policy->file, !choices->partition);
    add_entries(&sheet, &policy->arguments, !choices->partition);
    return print_result(choices->json ? json_pretty(arena, sheet.rows) : as_table(arena, sheet.rows));
}

int command_config(int argc, char **argv)
{
    struct choices choices = {0};
    struct policy policy = {0};
    struct arena arena = {0};
    struct error error;

    if (!parse_choices(argc, argv, &choices, &error))
        return usage_error("%s", error.text);
    if (choices.help)
        return print_help();
    load_site_policy(&policy, choices.file);
    if (policy.broken)
        say("error", "%s", policy.cause.text);
    const int status = policy.broken ? EXIT_FAILED : print_policy(&arena, &policy, &choices);
    policy_free(&policy);
    arena_free(&arena);
    return status;
}
