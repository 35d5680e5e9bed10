/* Splits a script into simple commands, and runs the built-in ones that change variables. */
#include "core/inventory/shell/shell.h"

#include "core/runtime/text.h"

#include <string.h>

enum { MAX_SCRIPT_DEPTH = 8, MAX_FILES_WRITTEN = 1024 };

struct script {
    struct shell *shell;
    const char *at;
    struct shell_place place;
    size_t blocks, parentheses; /* those that are open */
    bool after_test;            /* the list of commands so far has a test in it, such as [ ... ] */
    bool after_program;         /* or a program, whose failure may skip the rest */
    bool after_or, after_pipe;
    bool is_in_background;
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

/* The variable that the word starts with gets a value that is not known. */
static void forget(struct script *script, const char *word)
{
    assign(script, arena_format(script->shell->arena, "%.*s+", (int)shell_name_length(word), word), true, false);
}

static void run_nested(struct script *script, const char *text, struct shell_place place)
{
    const bool is_known = text && !strstr(text, MARK_UNKNOWN) && !place.is_conditional;

    if (is_known)
        shell_run_script(script->shell, without_marks(script->shell->arena, text), place);
    if (!is_known || place.is_doubtful)
        shell_add_doubts(script->shell);
}

/* A file that is not read may end the script on some nodes, unless it is known to set up an environment. */
static void run_source(struct script *script, const char *path, bool has_arguments, struct shell_place place)
{
    static const char *const set_up_files = "activate conda.sh mamba.sh .bashrc .bash_profile .profile profile "
                                            "modules.sh lmod.sh setup-env.sh setvars.sh";
    struct shell *shell = script->shell;
    const char *text = place.is_conditional || has_arguments ? NULL : shell_read_file(shell, path);

    shell->has_unread_source |= !text && !is_one_of(path_name(without_marks(shell->arena, path)), set_up_files);
    run_nested(script, text, shell_place_in_file(shell, place, path));
}

static void change_folder(struct shell *shell, const char *folder)
{
    shell->folder = arena_format(shell->arena, "%.2048s%.2048s/",
                                 *without_marks(shell->arena, folder) == '/' ? "" : shell->folder, folder);
    shell_assign(shell, "PWD", MARK_UNKNOWN);
}

static bool run_builtin(struct script *script, const char *name, struct strings operands, struct shell_place place)
{
    struct shell *shell = script->shell;
    const char *first = operands.count ? operands.items[0] : MARK_UNKNOWN;

    if (is_one_of(name, "export declare typeset local readonly")) {
        for (size_t i = 0; i < operands.count; i++)
            assign(script, operands.items[i], place.is_conditional || (*first == '-' && !streq(first, "-a")),
                   streq(name, "export"));
        for (size_t i = 0; i < operands.count; i++)
            if (shell_name_length(operands.items[i]) == 0 && !streq(operands.items[i], "-a"))
                shell_add_doubts(shell);
    } else if (is_one_of(name, "read for select let unset mapfile readarray getopts printf")) {
        for (size_t i = 0; i < operands.count; i++)
            forget(script, operands.items[i]);
    } else if (is_one_of(name, "source .")) {
        run_source(script, first, operands.count > 1, place);
    } else if (streq(name, "eval")) {
        run_nested(script, operands.count == 1 && !strpbrk(first, MARKS) ? first : NULL, place);
    } else if (is_one_of(name, "module ml conda mamba micromamba spack")) {
        shell_add_doubts(shell);
        return !streq(first, "run");
    } else if (is_one_of(name, "cd pushd popd")) {
        change_folder(shell, place.is_conditional ? MARK_UNKNOWN : first);
    } else if (streq(name, "command") && is_one_of(first, "-v -V")) {
        script->after_test = true;
    } else if (streq(name, "shift") || (streq(name, "set") && (*first != '-' || streq(first, "--")))) {
        shell->arguments = (struct strings){0};
    } else {
        return false;
    }
    return true;
}

static struct strings skip_keywords(struct script *script, struct strings words)
{
    for (; words.count > 0; words = strings_from(words, 1)) {
        const char *word = words.items[0];

        if (is_one_of(word, "if case while until for select {"))
            script->blocks++;
        else if (is_one_of(word, "fi esac done }"))
            script->blocks -= script->blocks > 0;
        else if (streq(word, "function") && words.count > 1)
            words = strings_from(words, 1);
        else if (streq(word, "!"))
            script->after_test = true;
        else if (!is_one_of(word, "then else elif do"))
            break;
        if (is_one_of(word, "case for select"))
            break;
    }
    return words;
}

/* These change no variable, script or port. */
static bool is_harmless(const char *name)
{
    return is_one_of(name, ": true [ [[ test echo exit return set shopt trap ulimit umask type hash which pwd date "
                           "hostname printenv mkdir ls cat grep head nvidia-smi rocm-smi");
}

static void run_program(struct script *script, struct strings words, const char *name, struct shell_place place)
{
    struct shell *shell = script->shell;
    const char *next = script->at + strspn(script->at, "| \t");

    /* A job may survive the failure of a command that `||` follows. */
    place.is_conditional |= starts_with(script->at, "||") && !starts_with(next, "exit");
    place.may_have_others |= script->after_program || script->is_in_background;
    shell_run_command(shell, words, place);
    script->after_program |= !is_one_of(name, ": true echo set mkdir");
    if (is_harmless(name))
        return;
    shell->has_run_programs = true;
    /* It could be a function: one from a file that was not read, or one that the batch script has exported. */
    if (!strchr(name, '/') && (shell->has_doubts || strstr(name, MARK_UNKNOWN) ||
                               environment_get(shell->job, arena_format(shell->arena, "BASH_FUNC_%s%%%%", name))))
        shell_add_doubts(shell);
}

/* A job that works takes neither `exit 1` nor `cd DIR || exit`. */
static void note_exit(struct script *script, struct strings words, bool is_branch)
{
    uint64_t status = 0;
    const bool fails = words.count > 1 ? parse_number(words.items[1], UINT8_MAX, &status) && status != 0
                                       : script->after_or && !is_branch;

    if (streq(words.items[0], "return"))
        script->place.is_conditional = true;
    else if (streq(words.items[0], "exit") ? !fails : streq(words.items[0], "exec") && words.count > 1)
        script->shell->may_have_exited = true;
}

static void run_words(struct script *script, struct strings words)
{
    struct shell_place place = script->place;
    size_t assignments = 0;

    words = skip_keywords(script, words);
    const bool is_branch = script->blocks > 0 || script->parentheses > 0 || script->after_test;
    const bool is_piped = script->after_pipe || (*script->at == '|' && script->at[1] != '|');

    place.is_conditional |= is_branch || script->after_or || script->shell->may_have_exited;
    while (assignments < words.count && shell_is_assignment(words.items[assignments]))
        assignments++;
    const struct strings command = strings_from(words, assignments);
    /* What it sets may be skipped, or be lost with a subshell. */
    struct shell_place of_builtin = place;

    of_builtin.is_conditional |= script->after_program || script->is_in_background || is_piped;
    for (size_t i = 0; i < assignments; i++)
        assign(script, words.items[i], of_builtin.is_conditional || command.count > 0, false);
    if (command.count == 0 || starts_with(script->at, "()"))
        return;
    const char *name = command.items[0];

    script->after_test |= is_one_of(name, "[ [[ test");
    if (name[shell_name_length(name)] == '[')
        forget(script, name);
    else if (!run_builtin(script, name, strings_from(command, 1), of_builtin))
        run_program(script, words, name, place);
    for (size_t i = 0; i < assignments; i++)
        forget(script, words.items[i]);
    note_exit(script, command, is_branch);
}

static void read_redirection(struct script *script)
{
    const bool is_document = starts_with(script->at, "<<") && script->at[2] != '<';
    const bool is_output = script->at[strspn(script->at, "0123456789&")] == '>';
    struct strings target = {0};

    script->at += strspn(script->at, "0123456789");
    script->at += strspn(script->at, "<>&-|");
    script->at += strspn(script->at, " \t");
    shell_read_word(script->shell, &script->at, &target);
    if (is_document && target.count > 0)
        script->here_document = target.items[0];
    if (is_output && target.count > 0 && script->shell->written.count < MAX_FILES_WRITTEN)
        strings_add(script->shell->arena, &script->shell->written,
                    path_name(without_marks(script->shell->arena, target.items[0])));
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

/* An array is kept as its items with blanks between, so an item with a blank of its own is not known. */
static void read_array(struct script *script, const char **assignment)
{
    struct text text = text_new(script->shell->arena);
    struct strings items = {0};

    for (script->at++; skip_blanks(script, " \t\n"), *script->at && !strchr(";&|()<>", *script->at);)
        shell_read_word(script->shell, &script->at, &items);
    script->at += *script->at == ')';
    text_append(&text, *assignment);
    for (size_t i = 0; i < items.count; i++)
        text_add(&text, "%s%s", i ? " " : "",
                 !*items.items[i] || strpbrk(items.items[i], " \t\n") ? MARK_UNKNOWN : items.items[i]);
    shell_assign(script->shell, arena_format(text.arena, "%.*s", (int)shell_name_length(text.string), text.string),
                 MARK_UNKNOWN)
        ->is_array = true;
    *assignment = text.string;
}

static void read_word(struct script *script, struct strings *words)
{
    /* In `A=1 B=$A`, B gets the new value. */
    if (words->count > 0 && shell_is_assignment(words->items[0]) && shell_is_assignment(script->at))
        forget(script, words->items[words->count - 1]);
    shell_read_word(script->shell, &script->at, words);
}

/* `&` applies to a whole list of commands, as in `a | tee log &`. */
static bool ends_in_background(const char *rest)
{
    enum { LONGEST_LIST = 1024 };

    for (size_t i = 0; i < LONGEST_LIST && rest[i] && !strchr(";\n", rest[i]); i++)
        if (rest[i] == '&' && rest[i + 1] != '&' && rest[i + 1] != '>' && (i == 0 || !strchr("&>|", rest[i - 1])))
            return true;
    return false;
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
            read_word(script, &words);
    }
    script->is_in_background = ends_in_background(script->at);
    return words;
}

static void read_operator(struct script *script)
{
    const char first = *script->at;
    const bool is_double = (first == '&' || first == '|') && script->at[1] == first;
    const bool continues = is_double || first == '|';

    if (starts_with(script->at, "((")) {
        script->after_test = true;
        shell_add_doubts(script->shell);
    }
    script->parentheses += first == '(';
    script->parentheses -= first == ')' && script->parentheses > 0;
    script->after_or = continues && ((is_double && first == '|') || script->after_or);
    script->after_pipe = continues && !is_double;
    script->after_program = (script->after_program && continues) || first == ')';
    script->after_test &= continues || first == '(' || first == ')';
    script->at += (first != '\0') + (is_double || starts_with(script->at, "|&"));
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
    while (shell->depth <= MAX_SCRIPT_DEPTH && *script.at && !shell->is_done) {
        run_words(&script, read_words(&script));
        read_operator(&script);
    }
    shell->depth--;
}
