#include "core/frameworks/python.h"

#include "core/util/string.h"

#include <string.h>

bool is_python_script(const char *text)
{
    return starts_with(text, "#!") && memmem(text, strcspn(text, "\n"), "python", strlen("python"));
}

static bool starts_branch(const char *code)
{
    static const char *const branches[] = {"if ",  "if(",    "elif", "else",   "try",    "except",
                                           "for ", "while ", "def ", "class ", "async ", "match "};

    return starts_with_any(code, branches, COUNT_OF(branches)) && !starts_with(code, "if __name__") &&
           !starts_with(code, "def main(");
}

static bool toggles_docstring(const char *line, size_t length)
{
    bool toggles = false;

    for (size_t i = 0; i < length; i++)
        if (starts_with(line + i, "\"\"\"") || starts_with(line + i, "'''")) {
            toggles = !toggles;
            i += 2;
        }
    return toggles;
}

static size_t code_length(const char *line)
{
    const size_t length = strcspn(line, "#\n");

    /* After a quote, the # could be part of a string. */
    return strcspn(line, "\"'\n") < length ? strcspn(line, "\n") : length;
}

static const char *next_line(const char *line)
{
    const char *end = strchr(line, '\n');

    return end ? end + 1 : NULL;
}

enum use python_use(const char *source, const char *text)
{
    size_t branch_indent = NONE;
    bool in_docstring = false;
    enum use use = USE_NONE;

    if (!strstr(source, text))
        return USE_NONE;
    for (const char *line = source; line && use != USE_CERTAIN; line = next_line(line)) {
        const size_t indent = strspn(line, " \t\r");
        const char *code = line + indent;
        const size_t length = code_length(code);

        if (length > 0 && !in_docstring && !starts_with(code, "\"\"\"")) {
            if (indent <= branch_indent && *code != ')')
                branch_indent = starts_branch(code) ? indent : NONE;
            if (memmem(code, length, text, strlen(text)))
                use = branch_indent == NONE ? USE_CERTAIN : USE_POSSIBLE;
        }
        in_docstring ^= toggles_docstring(code, length);
    }
    return use;
}

bool python_has(const char *source, const char *texts)
{
    char text[64];

    while (list_next(&texts, " ", text, sizeof text))
        if (python_use(source, text) != USE_NONE)
            return true;
    return false;
}

bool python_imports(const char *source, const char *package)
{
    char import[64] = "import ", from[64] = "from ";

    string_append(import, sizeof import, "%s", package);
    string_append(from, sizeof from, "%s", package);
    return python_use(source, import) != USE_NONE || python_use(source, from) != USE_NONE;
}

bool python_may_set(const char *source, const char *variable)
{
    for (const char *at = source; (at = strstr(at, variable)); at++) {
        const size_t before = (size_t)(at - source);
        const char *rest = at + strlen(variable);
        const bool is_call = before >= strlen("get('") &&
                             (starts_with(at - strlen("get('"), "get(") ||
                              (before >= strlen("getenv('") && starts_with(at - strlen("getenv('"), "getenv(")));
        const bool is_item = *rest && rest[1] == ']';

        if (is_item)
            rest += 2 + strspn(rest + 2, " ");
        if (is_item ? *rest == '=' && rest[1] != '=' : !is_call)
            return true;
    }
    return strstr(source, "load_dotenv(") != NULL;
}
