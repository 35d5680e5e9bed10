/* Splits a script into simple commands, and runs the built-in ones that change variables. */
#include "core/inventory/shell/shell.h"

#include "core/runtime/text.h"

#include <ctype.h>
#include <string.h>

enum { MAX_SCRIPT_DEPTH = 8 };

struct script {
    struct shell *shell;
    const char *at;
    struct shell_place place;
    size_t blocks, parentheses; /* those that are open */
    bool after_test;            /* the list of commands so far has a test in it, such as [ ... ] */
    bool after_or;
    const char *here_document; /* the line that ends one which starts on the next line */
};

static bool is_one_of(const char *word, const char *list)
{
    return list_has(list, " ", word);
}

static void assign(struct script *script, const char *word, bool is_conditional, bool exports)
{
    struct shell *shell = script->shell;
    const size_t length = shell_name_length(word);
    const char *name = arena_format(shell->arena, "%.*s", (int)length, word), *old = shell_variable(shell, name);
    const char *value = word[length] == '=' ? word + length + 1 : exports && !word[length] ? old : MARK_UNKNOWN;

    if (length == 0 || !value)
        return;
    struct shell_variable *variable = shell_assign(shell, name, is_conditional && value != old ? MARK_UNKNOWN : value);

    variable->stays_unknown |= script->blocks > 0 && value != old;
    variable->is_exported |= exports;
}

static void run_nested(struct script *script, const char *text, struct shell_place place)
{
    if (text && !strstr(text, MARK_UNKNOWN) && !place.is_conditional)
        shell_run_script(script->shell, without_marks(script->shell->arena, text), place);
    else
        shell_add_doubts(script->shell);
}

static void change_folder(struct shell *shell, const char *folder)
{
    shell->folder = arena_format(shell->arena, "%.2048s%.2048s/",
                                 *without_marks(shell->arena, folder) == '/' ? "" : shell->folder, folder);
}

static bool run_builtin(struct script *script, const char *name, struct strings operands, struct shell_place place)
{
    struct shell *shell = script->shell;
    const char *first = operands.count ? operands.items[0] : MARK_UNKNOWN;

    if (is_one_of(name, "export declare typeset local readonly")) {
        for (size_t i = 0; i < operands.count; i++)
            if (shell_name_length(operands.items[i]) == 0)
                shell_add_doubts(shell);
            else
                assign(script, operands.items[i], place.is_conditional, streq(name, "export"));
    } else if (is_one_of(name, "read for select let unset mapfile readarray getopts printf")) {
        for (size_t i = 0; i < operands.count; i++)
            assign(script,
                   arena_format(shell->arena, "%.*s+", (int)shell_name_length(operands.items[i]), operands.items[i]),
                   true, false);
    } else if (is_one_of(name, "source .")) {
        run_nested(script, place.is_conditional ? NULL : shell_read_file(shell, first),
                   (struct shell_place){without_marks(shell->arena, first), place.is_conditional});
    } else if (streq(name, "eval")) {
        run_nested(script, operands.count == 1 && !strpbrk(first, MARKS) ? first : NULL, place);
    } else if (is_one_of(name, "module ml conda mamba micromamba spack")) {
        shell_add_doubts(shell);
        return !streq(first, "run");
    } else if (is_one_of(name, "cd pushd popd")) {
        change_folder(shell, place.is_conditional ? MARK_UNKNOWN : first);
    } else if (streq(name, "shift") || (streq(name, "set") && (*first != '-' || streq(first, "--")))) {
        shell->arguments = (struct strings){0};
    } else {
        return false;
    }
    return true;
}

static struct strings skip_words(struct strings words, size_t count)
{
    return (struct strings){words.items + count, words.count - count};
}

static struct strings skip_keywords(struct script *script, struct strings words)
{
    for (; words.count > 0; words = skip_words(words, 1)) {
        const char *word = words.items[0];

        if (is_one_of(word, "if case while until for select {"))
            script->blocks++;
        else if (is_one_of(word, "fi esac done }"))
            script->blocks -= script->blocks > 0;
        else if (streq(word, "function") && words.count > 1)
            words = skip_words(words, 1);
        else if (!is_one_of(word, "then else elif do !"))
            break;
        if (is_one_of(word, "case for select"))
            break;
    }
    return words;
}

static void run_words(struct script *script, struct strings words)
{
    struct shell_place place = script->place;
    size_t assignments = 0;

    words = skip_keywords(script, words);
    const bool is_branch = script->blocks > 0 || script->parentheses > 0 || script->after_test;

    /* A job may survive the failure of a command that `||` follows. */
    place.is_conditional |= is_branch || script->after_or;
    while (assignments < words.count && shell_is_assignment(words.items[assignments]))
        assignments++;
    for (size_t i = 0; assignments == words.count && i < words.count; i++)
        assign(script, words.items[i], place.is_conditional, false);
    if (assignments == words.count)
        return;
    const char *name = words.items[assignments];

    script->after_test |= is_one_of(name, "[ [[ test");
    if (!run_builtin(script, name, skip_words(words, assignments + 1), place)) {
        const char *next = script->at + strspn(script->at, "| \t");

        place.is_conditional |= starts_with(script->at, "||") && !starts_with(next, "exit");
        shell_run_command(script->shell, words, place);
    }
    /* `cd DIR || exit` is not a branch that a working job takes. */
    if (is_one_of(name, "exit return exec") && (is_branch || !script->after_or))
        script->place.is_conditional |= !streq(name, "exec") || words.count > 1;
}

static void read_redirection(struct script *script)
{
    const bool is_document = starts_with(script->at, "<<") && script->at[2] != '<';
    struct strings target = {0};

    script->at += strspn(script->at, "0123456789");
    script->at += strspn(script->at, "<>&-");
    script->at += strspn(script->at, " \t");
    shell_read_word(script->shell, &script->at, &target);
    if (is_document && target.count > 0)
        script->here_document = target.items[0];
}

static void skip_here_document(struct script *script)
{
    char line[256];

    while (script->here_document && list_next(&script->at, "\n", line, sizeof line))
        if (streq(trim(line), script->here_document))
            break;
    script->here_document = NULL;
}

static void skip_blanks(struct script *script, const char *blanks)
{
    for (const char *before = NULL; before != script->at;) {
        before = script->at;
        script->at += strspn(script->at, blanks);
        script->at += starts_with(script->at, "\\\n") ? 2 : *script->at == '#' ? strcspn(script->at, "\n") : 0;
    }
}

/* An array is kept as its items with blanks between. */
static void read_array(struct script *script, const char **assignment)
{
    struct text text = text_new(script->shell->arena);
    struct strings items = {0};

    for (script->at++; skip_blanks(script, " \t\n"), *script->at && !strchr(";&|()<>", *script->at);)
        shell_read_word(script->shell, &script->at, &items);
    script->at += *script->at == ')';
    text_append(&text, *assignment);
    for (size_t i = 0; i < items.count; i++)
        text_add(&text, "%s%s", i ? " " : "", items.items[i]);
    *assignment = text.string;
}

static struct strings read_words(struct script *script)
{
    struct strings words = {0};

    for (skip_blanks(script, " \t"); *script->at; skip_blanks(script, " \t")) {
        const char after_digits = script->at[strspn(script->at, "0123456789")];

        if (after_digits == '<' || after_digits == '>' || starts_with(script->at, "&>"))
            read_redirection(script);
        else if (*script->at == '(' && words.count > 0 && script->at[-1] == '=')
            read_array(script, &words.items[words.count - 1]);
        else if (strchr("\n;&|()", *script->at))
            break;
        else
            shell_read_word(script->shell, &script->at, &words);
    }
    return words;
}

static void read_operator(struct script *script)
{
    const char first = *script->at;
    const bool continues = (first == '&' || first == '|') && script->at[1] == first;

    if (starts_with(script->at, "((")) {
        script->after_test = true;
        shell_add_doubts(script->shell);
    }
    script->parentheses += first == '(';
    script->parentheses -= first == ')' && script->parentheses > 0;
    script->after_or = continues && (first == '|' || script->after_or);
    script->after_test &= continues || first == '(' || first == ')';
    script->at += (first != '\0') + continues;
    if (continues)
        skip_blanks(script, " \t\n");
    if (first == '\n')
        skip_here_document(script);
}

void shell_run_script(struct shell *shell, const char *text, struct shell_place place)
{
    struct script script = {shell, text, place};

    if (++shell->depth > MAX_SCRIPT_DEPTH)
        shell_add_doubts(shell);
    while (shell->depth <= MAX_SCRIPT_DEPTH && *script.at && !shell->rendezvous.framework) {
        run_words(&script, read_words(&script));
        read_operator(&script);
    }
    shell->depth--;
}
