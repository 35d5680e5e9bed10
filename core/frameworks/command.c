#include "core/frameworks/command.h"

#include <string.h>

enum { MAX_VALUE_LENGTH = 1024 };

const char *without_marks(struct arena *arena, const char *text)
{
    char *plain = arena_copy(arena, text), *end = plain;

    for (; *text; text++)
        if (!strchr(MARKS, *text))
            *end++ = *text;
    *end = '\0';
    return plain;
}

static struct parameter new_parameter(struct arena *arena, const char *name, const char *value, const char *source)
{
    return (struct parameter){
        .name = name,
        .value = strstr(value, MARK_UNKNOWN)
                     ? NULL
                     : arena_format(arena, "%.*s", MAX_VALUE_LENGTH, without_marks(arena, value)),
        .source = source,
        .is_doubtful = strstr(value, MARK_DOUBTFUL) != NULL,
        .varies_by_task = strstr(value, MARK_BY_TASK) != NULL,
    };
}

/* Dashes and underscores are the same, and a name of three letters or more may be an abbreviation. */
static bool option_matches(const char *typed, const char *name)
{
    size_t i = 0;

    while (typed[i] && (typed[i] == name[i] || (strchr("-_", typed[i]) && name[i] && strchr("-_", name[i]))))
        i++;
    return !typed[i] && (!name[i] || i >= strlen("--abc"));
}

static bool is_flag(const char *flags, const char *typed)
{
    char flag[64];

    while (list_next(&flags, " ", flag, sizeof flag))
        if (option_matches(typed, flag))
            return true;
    return false;
}

struct parsed_options parse_options(const struct parsed_command *command, const char *flags, bool ends_at_script)
{
    struct arena *arena = command->arena;
    const struct strings *words = &command->arguments;
    struct parsed_options options = {command};

    for (size_t i = 0; i < words->count; i++) {
        const char *word = words->items[i], *equals = strchr(word, '=');
        const char *head = arena_format(arena, "%.*s", (int)strcspn(word, "="), word);
        const char *name = without_marks(arena, head);
        const char *next = i + 1 < words->count ? without_marks(arena, words->items[i + 1]) : "--";
        const bool is_script = streq(strrchr(name, '.'), ".py");

        options.is_incomplete = strstr(head, MARK_UNKNOWN) && !is_script;
        options.is_doubtful |= strstr(head, MARK_DOUBTFUL) != NULL;
        options.has_operand |= *name != '-' || options.is_incomplete || streq(name, "--");
        if (options.is_incomplete || streq(name, "--") || (ends_at_script && *name != '-'))
            break;
        if (*name != '-')
            continue;
        /* A newer release may have flags that are not listed, so an option or a script is never taken for a value. */
        const bool takes_next =
            !equals && !is_flag(flags, name) && !starts_with(next, "--") && !streq(strrchr(next, '.'), ".py");
        const char *value = equals ? equals + 1 : takes_next ? words->items[++i] : "";
        struct parameter *option = ARENA_PUSH(arena, options.items, options.count);

        *option = new_parameter(arena, name, value, command->source);
        option->is_doubtful |= strstr(head, MARK_DOUBTFUL) != NULL;
    }
    return options;
}

struct parameter find_option(const struct parsed_options *options, const char *name)
{
    struct parameter found = {.name = options->is_incomplete ? name : NULL, .is_doubtful = options->is_doubtful};

    for (size_t i = 0; i < options->count; i++)
        if (option_matches(options->items[i].name, name))
            found = options->items[i];
    found.is_doubtful |= options->is_incomplete;
    return found;
}

struct parameter find_variable(const struct parsed_command *command, const char *name)
{
    const char *value = command->variable(command->context, name);
    const struct parameter found = new_parameter(command->arena, name, value ? value : "", NULL);

    return streq(found.value, "") ? (struct parameter){.is_doubtful = found.is_doubtful} : found;
}

struct parameter first_given(struct parameter parameter, struct parameter fallback)
{
    if (parameter.name)
        return parameter;
    fallback.is_doubtful |= parameter.is_doubtful;
    return fallback;
}

struct parameter or_default(struct parameter parameter, const char *name, const char *value)
{
    return first_given(parameter, (struct parameter){name, value, "the defaults", .is_default = true});
}

struct parameter or_settable(struct parameter parameter, const char *variable, const char *value)
{
    parameter = or_default(parameter, variable, value);
    parameter.is_settable = parameter.is_default;
    return parameter;
}

const char *number_text(const struct parsed_command *command, uint32_t number)
{
    return arena_format(command->arena, "%u", number);
}

static const char *without_brackets(struct arena *arena, const char *host, size_t length)
{
    const bool has_brackets = length > 2 && host[0] == '[' && host[length - 1] == ']' && memchr(host, ':', length);

    return arena_format(arena, "%.*s", (int)(length - (has_brackets ? 2 : 0)), host + has_brackets);
}

/* Python's int() takes blanks around a number, such as the CR of a file from Windows. */
static uint16_t port_of(struct arena *arena, const char *text)
{
    uint64_t port = 0;

    return text && parse_number(trim(arena_copy(arena, text)), UINT16_MAX, &port) ? (uint16_t)port : 0;
}

void set_address(struct rendezvous *rendezvous, struct arena *arena, struct parameter host, struct parameter port)
{
    rendezvous->address = host;
    rendezvous->port = port;
    rendezvous->host = is_empty(host.value) ? NULL : without_brackets(arena, host.value, strlen(host.value));
    rendezvous->port_number = port_of(arena, port.value);
}

void set_endpoint(struct rendezvous *rendezvous, struct arena *arena, struct parameter endpoint, uint16_t default_port)
{
    const char *text = endpoint.value ? trim(arena_copy(arena, endpoint.value)) : NULL;
    const char *colon = text ? strrchr(text, ':') : NULL;

    rendezvous->address = rendezvous->port = endpoint;
    if (colon && strchr(colon, ']'))
        colon = NULL;
    if (is_empty(text) || colon == text)
        return;
    rendezvous->host = without_brackets(arena, text, colon ? (size_t)(colon - text) : strlen(text));
    rendezvous->port_number = colon ? port_of(arena, colon + 1) : default_port;
}

void set_size(struct rendezvous *rendezvous, struct parameter size)
{
    char text[32] = "", *most = text;
    uint64_t min = 0, max = 0;

    rendezvous->size = size;
    rendezvous->is_doubtful |= size.is_doubtful && size.value && !size.is_default;
    if (!size.value || !string_copy(text, sizeof text, size.value))
        return;
    const char *least = strsep(&most, ":");

    if (parse_number(least, UINT32_MAX, &min) && parse_number(most ? most : least, UINT32_MAX, &max) && min > 0 &&
        min <= max) {
        rendezvous->min_size = (uint32_t)min;
        rendezvous->max_size = (uint32_t)max;
    }
}

void set_task_ranks(struct rendezvous *rendezvous, const struct parsed_command *command)
{
    rendezvous->server = SERVER_RANK_ZERO;
    rendezvous->rank = (struct parameter){"SLURM_PROCID", number_text(command, command->task->rank)};
    set_size(rendezvous, (struct parameter){"SLURM_NTASKS", number_text(command, command->task->tasks)});
}
