/* Quotes, variables and field splitting. */
#include "core/inventory/shell/shell.h"

#include "core/runtime/text.h"

#include <ctype.h>
#include <string.h>

enum { MAX_EXPANDED_BYTES = 1024 * 1024 };

struct word {
    struct shell *shell;
    struct strings *fields;
    struct text text;
    bool has_quotes;    /* so that it is a field even if it is empty */
    bool is_assignment; /* whose value is never split */
};

static void end_field(struct word *word)
{
    if (word->has_quotes || word->text.string[strspn(word->text.string, MARK_DOUBTFUL MARK_BY_TASK)])
        strings_add(word->shell->arena, word->fields, arena_copy(word->shell->arena, word->text.string));
    word->text.string[word->text.length = 0] = '\0';
    word->has_quotes = false;
}

static void add_value(struct word *word, const char *value, bool splits)
{
    if (value)
        word->shell->bytes_expanded += strlen(value) + 1;
    if (!value || streq(value, MARK_DOUBTFUL) || word->shell->bytes_expanded > MAX_EXPANDED_BYTES)
        value = MARK_UNKNOWN;
    const char *doubt = strstr(value, MARK_DOUBTFUL) ? MARK_DOUBTFUL : "";

    for (size_t length; splits && !word->is_assignment && value[length = strcspn(value, " \t\n")];
         value += length + 1) {
        text_add(&word->text, "%.*s", (int)length, value);
        end_field(word);
        text_append(&word->text, doubt);
    }
    text_append(&word->text, value);
}

/* Returns the text between the bracket at `*at` and its partner. */
static const char *read_brackets(struct arena *arena, const char **at, char close)
{
    const char open = **at, *start = ++*at;
    size_t depth = 1;
    char quote = '\0';

    for (; **at && (quote || **at != close || --depth > 0); ++*at) {
        if (**at == '\\' && quote != '\'' && (*at)[1])
            ++*at;
        else if (**at == quote)
            quote = '\0';
        else if (!quote && open != close && strchr("\"'", **at))
            quote = **at;
        else
            depth += !quote && **at == open && open != close;
    }
    const char *inside = arena_format(arena, "%.*s", (int)(*at - start), start);

    *at += **at != '\0';
    return inside;
}

static void add_arguments(struct word *word, bool splits)
{
    const struct strings *arguments = &word->shell->arguments;

    if (arguments->count == 0)
        add_value(word, NULL, false);
    word->has_quotes &= arguments->count != 1;
    for (size_t i = 1; i < arguments->count && (i == 1 || word->shell->bytes_expanded <= MAX_EXPANDED_BYTES); i++) {
        if (i > 1 && word->is_assignment)
            text_append(&word->text, " ");
        else if (i > 1)
            end_field(word);
        add_value(word, arguments->items[i], splits);
    }
}

/* Images that were made from Docker's have double quotes around it. */
static void add_default(struct word *word, const char *text, bool splits)
{
    struct arena *arena = word->shell->arena;
    const char *value = *text == '"' ? unquote(arena_copy(arena, text)) : text;

    if (strpbrk(value, "$`\"'\\"))
        add_value(word, NULL, false);
    else
        add_value(word, arena_format(arena, "%s%s", word->shell->has_doubts ? MARK_DOUBTFUL : "", value),
                  splits && *text != '"');
}

/* `text` is NAME, NAME[@], or NAME with a default that is plain text or another variable. */
static void add_parameter(struct word *word, const char *text, bool splits)
{
    const struct shell *shell = word->shell;
    const bool is_number = isdigit((unsigned char)*text);
    const size_t length = is_number ? 1 : shell_name_length(text), number = is_number ? (size_t)(*text - '0') : 0;
    const char *name = arena_format(shell->arena, "%.*s", (int)length, text), *rest = text + length, *value = NULL;

    if (!is_number)
        value = shell_is_array(shell, name) == streq(rest, "[@]") ? shell_variable(shell, name) : MARK_UNKNOWN;
    else if (shell->arguments.count == 0)
        value = MARK_UNKNOWN;
    else if (number < shell->arguments.count)
        value = shell->arguments.items[number];

    if (streq(text, "@") || streq(text, "*"))
        add_arguments(word, splits);
    else if (!*rest || streq(rest, "[@]"))
        add_value(word, value, splits || *rest);
    else if (length == 0 || (!starts_with(rest, ":-") && !starts_with(rest, ":?")))
        add_value(word, NULL, false);
    else if (rest[1] == '?' || (value && value[strspn(value, MARK_DOUBTFUL)]))
        add_value(word, value, splits);
    else if (rest[2] == '$' && !rest[3 + shell_name_length(rest + 3)])
        add_parameter(word, rest + 3, splits);
    else
        add_default(word, rest + 2, splits);

    if (length > 0 && (starts_with(rest, ":=") || *rest == '='))
        shell_assign(word->shell, name, MARK_UNKNOWN);
}

static const char *known_output(const struct shell *shell, const char *command)
{
    if (list_has("hostname -s,hostname --short", ",", command))
        return arena_format(shell->arena, "%.*s", (int)strcspn(shell->host_name, "."), shell->host_name);
    return list_has("hostname,uname -n", ",", command) ? shell->host_name : NULL;
}

static void read_expansion(struct word *word, const char **at, bool splits)
{
    struct arena *arena = word->shell->arena;
    const bool is_backquote = **at == '`';

    *at += !is_backquote;
    if (is_backquote || **at == '(') {
        const char *command = read_brackets(arena, at, is_backquote ? '`' : ')');

        if (*command == '(' && (strchr(command, '=') || strstr(command, "++") || strstr(command, "--")))
            shell_add_doubts(word->shell); /* arithmetic can assign */
        add_value(word, known_output(word->shell, command), splits);
    } else if (**at == '{') {
        add_parameter(word, read_brackets(arena, at, '}'), splits);
    } else {
        const size_t length = **at && strchr("0123456789@*#?$!", **at) ? 1 : shell_name_length(*at);

        add_parameter(word, arena_format(arena, "%.*s", (int)length, *at), splits);
        *at += length;
    }
}

void shell_read_word(struct shell *shell, const char **at, struct strings *fields)
{
    struct word word = {shell, fields, text_new(shell->arena), .is_assignment = shell_is_assignment(*at)};
    bool in_quotes = false;

    if (starts_with(*at, "~/")) {
        add_value(&word, shell_variable(shell, "HOME"), false);
        ++*at;
    }
    while (**at && (in_quotes || !strchr(" \t\n;&|()<>", **at))) {
        const char first = **at, second = (*at)[1];

        if (first == '$' && second == '\'' && !in_quotes) {
            ++*at;
            read_brackets(shell->arena, at, '\'');
            add_value(&word, NULL, false);
        } else if (first == '$' || first == '`') {
            read_expansion(&word, at, !in_quotes);
        } else if (first == '"') {
            in_quotes = !in_quotes;
            word.has_quotes |= in_quotes;
            ++*at;
        } else if (first == '\'' && !in_quotes) {
            const size_t length = strcspn(++*at, "'");

            text_add(&word.text, "%.*s", (int)length, *at);
            word.has_quotes = true;
            *at += length + ((*at)[length] != '\0');
        } else if (first == '\\' && second && (!in_quotes || strchr("$`\"\\\n", second))) {
            text_add(&word.text, "%.*s", second != '\n', *at + 1);
            *at += 2;
        } else {
            text_add(&word.text, "%c", *(*at)++);
        }
    }
    end_field(&word);
}
