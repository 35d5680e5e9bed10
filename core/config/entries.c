#include "core/config/entries.h"

#include "core/util/os/file.h"
#include "core/util/string.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

struct stored_text {
    struct stored_text *next;
    char bytes[];
};

const char *const section_names[SECTIONS] = {"site", "partition", "severity", "profile", "measured"};

static bool has_owner(enum section section)
{
    return section != SECTION_SITE && section != SECTION_SEVERITY;
}

bool add_file_and_line(struct place_in_file source, struct error *error)
{
    if (source.line == 0)
        return FAIL(error, "%.400s: %.1000s", source.file, error->text);
    return FAIL(error, "%.400s:%zu: %.1000s", source.file, source.line, error->text);
}

bool pick_name(const char *what, const char *name, const char *const *names, size_t count, size_t *picked,
               struct error *error)
{
    enum { FEW = 6 };

    *picked = 0;
    for (size_t i = 1; i < count; i++)
        if (edit_distance(name, names[i]) < edit_distance(name, names[*picked]))
            *picked = i;
    if (same_word(name, names[*picked]))
        return true;
    error_set(error, "'%.60s' is not a known %s; the nearest is '%s'", name, what, names[*picked]);
    for (size_t i = 0; count <= FEW && i < count; i++)
        string_append(error->text, sizeof error->text, "%s%s%s", i ? ", " : " (of ", names[i],
                      i + 1 < count ? "" : ")");
    return false;
}

static char *store(struct entries *entries, const char *bytes, size_t size, struct error *error)
{
    struct stored_text *text = calloc(1, sizeof *text + size + 1);

    if (!text) {
        error_set(error, "out of memory");
        return NULL;
    }
    text->next = entries->texts;
    entries->texts = text;
    return memcpy(text->bytes, bytes, size);
}

bool entries_add(struct entries *entries, const struct entry *entry, struct error *error)
{
    if (entries->count == MAX_ENTRIES)
        return FAIL(error, "there are more than the limit of %d values", MAX_ENTRIES);
    if (strlen(entry->value) > MAX_ENTRY_VALUE)
        return FAIL(error, "the value is longer than the limit of %d characters", MAX_ENTRY_VALUE);
    if (!entries->items && !(entries->items = malloc(MAX_ENTRIES * sizeof *entries->items)))
        return FAIL(error, "out of memory");
    entries->items[entries->count++] = *entry;
    return true;
}

/* '#' starts a comment anywhere outside quotes, as in Slurm's files. ';' needs a blank before it, for tcp;ofi_rxm. */
static bool cut_comment(char *line, struct error *error)
{
    char quote = '\0';

    for (char *at = line; *at; at++) {
        if (quote && *at == quote) {
            quote = '\0';
        } else if (!quote && (*at == '"' || *at == '\'') && (at == line || !isalnum((unsigned char)at[-1]))) {
            quote = *at;
        } else if (!quote && (*at == '#' || (*at == ';' && (at == line || isspace((unsigned char)at[-1]))))) {
            *at = '\0';
            break;
        }
    }
    return !quote || FAIL(error, "a quote is not closed");
}

static char *bare(char *text)
{
    return unquote(trim(text));
}

static bool read_header(char *line, struct entry *current, struct error *error)
{
    char *name = trim(line + 1), *close = strchr(name, ']');
    size_t section = 0;

    if (has_curly_quote(line))
        return FAIL(error, "the header has curly quotes: replace them with straight ones");
    if (!close || close[1] != '\0')
        return FAIL(error, "a section's header must end with ']'");
    *close = '\0';
    char *owner = name + strcspn(name, " \t.:");
    if (*owner)
        *owner++ = '\0';
    if (!pick_name("section", name, section_names, SECTIONS, &section, error))
        return false;
    current->section = (enum section)section;
    current->owner = bare(owner);
    if (has_owner(current->section) != (*current->owner != '\0'))
        return FAIL(error, "the form is [%s%s]", section_names[section], has_owner(current->section) ? " NAME" : "");
    return !strchr(current->owner, ',') || FAIL(error, "a section has one name: write one for each");
}

static bool read_assignment(struct entries *entries, char *line, struct entry entry, struct error *error)
{
    char *equals = strchr(line, '=');

    if (has_curly_quote(line))
        return FAIL(error, "the line has curly quotes: replace them with straight ones");
    if (!equals)
        return FAIL(error, "'%.60s' is not in the form KEY = VALUE", line);
    *equals = '\0';
    entry.key = bare(line);
    entry.value = bare(equals + 1);
    return entries_add(entries, &entry, error);
}

static bool read_line(struct entries *entries, char *line, struct entry *current, struct error *error)
{
    if (!cut_comment(line, error))
        return false;
    line = trim(line);
    if (strncasecmp(line, "export", strlen("export")) == 0 && isspace((unsigned char)line[strlen("export")]))
        line += strlen("export");
    if (*line == '[')
        return read_header(line, current, error);
    return !*line || read_assignment(entries, line, *current, error);
}

/* Editors leave a byte-order mark in a file, and text from a web page has non-breaking spaces. */
static void blank_out(char *text, const char *invisible)
{
    while ((text = strstr(text, invisible)))
        memset(text, ' ', strlen(invisible));
}

bool entries_read_file(struct entries *entries, const char *file, enum section first, struct error *error)
{
    size_t size = 0;
    char *bytes = read_file(file, MAX_POLICY_FILE, &size, error);
    struct entry current = {first, "", .source.file = store(entries, file, strlen(file), error)};
    char *rest = bytes && current.source.file ? store(entries, bytes, size, error) : NULL;

    free(bytes);
    if (!rest)
        return add_file_and_line((struct place_in_file){file}, error);
    if (strlen(rest) < size)
        return FAIL(error, "%.400s: it is binary or UTF-16: save it as UTF-8", file);
    blank_out(rest, BYTE_ORDER_MARK);
    blank_out(rest, NO_BREAK_SPACE);
    while (*rest) {
        char *line = rest, *end = rest + strcspn(rest, "\r\n");

        rest = end + (starts_with(end, "\r\n") ? 2 : *end != '\0');
        *end = '\0';
        current.source.line++;
        if (!read_line(entries, line, &current, error))
            return add_file_and_line(current.source, error);
    }
    return true;
}

/* A partition's name may hold dots, and a key cannot. */
static bool split_prefix(char **argument, struct entry *entry, struct error *error)
{
    char *first = memchr(*argument, '.', strcspn(*argument, "="));
    char *last = memrchr(*argument, '.', strcspn(*argument, "="));
    size_t section = 0;

    if (!first)
        return true;
    *first = *last = '\0';
    if (!pick_name("section", *argument, section_names, SECTIONS, &section, error))
        return false;
    entry->section = (enum section)section;
    entry->owner = first == last ? "" : first + 1;
    *argument = last + 1;
    return has_owner(entry->section) == (*entry->owner != '\0') ||
           FAIL(error, "the form is %s.%sKEY=VALUE", section_names[section], has_owner(entry->section) ? "NAME." : "");
}

bool entries_read_argument(struct entries *entries, const char *argument, struct place_in_file source,
                           struct error *error)
{
    struct entry entry = {SECTION_SITE, "",
                          .source = {store(entries, source.file, strlen(source.file), error), source.line}};
    char *copy = entry.source.file ? store(entries, argument, strlen(argument), error) : NULL;

    return (copy && split_prefix(&copy, &entry, error) && read_assignment(entries, copy, entry, error)) ||
           add_file_and_line(source, error);
}

const struct entry *entries_find(const struct entries *entries, enum section section, const char *owner,
                                 const char *key)
{
    for (size_t i = entries->count; i-- > 0;) {
        const struct entry *entry = &entries->items[i];

        if (entry->section == section && same_word(entry->owner, owner) && same_word(entry->key, key))
            return entry;
    }
    return NULL;
}

void entries_free(struct entries *entries)
{
    while (entries->texts) {
        struct stored_text *text = entries->texts;

        entries->texts = text->next;
        free(text);
    }
    free(entries->items);
    *entries = (struct entries){0};
}
